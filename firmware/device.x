/* No interrupt is used. A chip's own crate would list their default handlers here. */
