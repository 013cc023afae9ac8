//! Response + observed state + grants -> a checked list of writes. Nothing here is async or does I/O.

pub mod contract;
pub mod document;
pub mod http_grant;
pub mod limits;
