//! The module `kemtls._native`. The package's Python files make `ssl`'s interface of it, and
//! `_native.pyi` has its types.

#![cfg(unix)]

mod certificate;
mod config;
mod connection;
mod errors;
mod kems;
mod log;
mod socket;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    log::start();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<config::Config>()?;
    module.add_class::<connection::Connection>()?;
    module.add_class::<connection::Goal>()?;
    module.add_class::<kems::AuthKem>()?;
    module.add_class::<kems::AuthKey>()?;
    module.add_class::<kems::Group>()?;
    module.add_class::<kems::KeyShare>()?;
    module.add_function(wrap_pyfunction!(certificate::certificate_fields, module)?)?;
    module.add_function(wrap_pyfunction!(socket::note_fork, module)?)
}
