//! What a component says of itself in custom sections.

use wasmparser::{Parser, Payload};

/// An empty section, which ends a component that is better compiled quickly than well.
pub const DRAFT_MARK: &[u8] = b"\0\x0f\x0ewindlass:draft";
const NO_HIDDEN_CLOCK: &str = "windlass:reads-clock-through-wasi";

/// Whether it promises to read WASI's clock in every call that depends on the time. Nothing else shows a use of `now-ms`.
pub fn shows_its_use_of_time(code: &[u8]) -> bool {
    let mut payloads = Parser::new(0).parse_all(code).map_while(Result::ok);
    payloads.any(|payload| matches!(payload, Payload::CustomSection(section) if section.name() == NO_HIDDEN_CLOCK))
}
