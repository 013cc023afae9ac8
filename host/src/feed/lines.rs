//! The lines of a watch, which arrive in pieces of any size.

use bytes::BytesMut;

#[derive(Default)]
pub struct Lines {
    unfinished: BytesMut,
}

impl Lines {
    /// Shows `each` every line that this piece ends.
    pub fn split<E>(&mut self, mut piece: &[u8], mut each: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        while let Some(end) = memchr::memchr(b'\n', piece) {
            if self.unfinished.is_empty() {
                each(&piece[..end])?;
            } else {
                self.unfinished.extend_from_slice(&piece[..end]);
                each(&std::mem::take(&mut self.unfinished))?;
            }
            piece = &piece[end + 1..];
        }
        self.unfinished.extend_from_slice(piece);
        Ok(())
    }
}
