//! The choice of ML-KEM's back end.

use std::sync::LazyLock;

use mlkem_avx512::Backend;

use crate::Error;

/// The ML-KEM back end in use, such as `avx512`, `avx2` or `portable`.
///
/// It is the fastest one that the CPU has, unless the environment variable `MLKEM_BACKEND` names
/// another. The variable is read once. If it names one that cannot run, this call and every ML-KEM
/// operation fail.
pub fn mlkem_backend() -> Result<&'static str, Error> {
    chosen_backend().map(Backend::name)
}

pub(crate) fn chosen_backend() -> Result<Backend, Error> {
    static CHOICE: LazyLock<Result<Backend, Error>> = LazyLock::new(|| {
        let name = std::env::var_os("MLKEM_BACKEND").unwrap_or_default();
        if name.is_empty() {
            return Ok(Backend::detect());
        }
        Backend::from_name(&name.to_string_lossy())
            .map_err(|error| Error::Backend(format!("{name:?}: {error}")))
    });
    CHOICE.clone()
}
