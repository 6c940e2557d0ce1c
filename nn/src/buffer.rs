//! Cache-line-aligned numbers, recycled so that the training loop does not allocate.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

const LINE: usize = 16;
/// Buffers of up to 2^(CLASSES - 1) lines (1 MiB) are recycled; beside the work done on larger
/// ones, allocation costs nothing.
const CLASSES: usize = 15;

/// A loss holds dozens of small arrays until its backward pass, and few large ones.
fn max_spares(class: usize) -> usize {
    if class < 10 { 96 } else { 24 }
}

thread_local! {
    static SPARES: RefCell<[Vec<Vec<f32>>; CLASSES]> = const {
        RefCell::new([const { Vec::new() }; CLASSES])
    };
}

pub struct Buffer {
    /// This is a line longer than its size class, so that the numbers can start on a line.
    storage: Vec<f32>,
    start: usize,
    len: usize,
}

fn class_of(len: usize) -> usize {
    len.div_ceil(LINE).next_power_of_two().trailing_zeros() as usize
}

impl Buffer {
    /// The buffer holds whatever its last user left, so each element must be written before it is
    /// read.
    pub fn scratch(len: usize) -> Self {
        let storage = match class_of(len) {
            class @ ..CLASSES => (SPARES.with_borrow_mut(|spares| spares[class].pop()))
                .unwrap_or_else(|| vec![0.0; (LINE << class) + LINE]),
            _ => vec![0.0; len + LINE],
        };
        let start =
            storage.as_ptr().addr().wrapping_neg() % size_of::<[f32; LINE]>() / size_of::<f32>();
        Self { storage, start, len }
    }

    /// A large buffer of zeros takes no memory until it is written to.
    pub fn zeros(len: usize) -> Self {
        if class_of(len) < CLASSES { Self::filled(len, 0.0) } else { Self::scratch(len) }
    }

    pub fn filled(len: usize, value: f32) -> Self {
        let mut buffer = Self::scratch(len);
        buffer.fill(value);
        buffer
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // The spares are gone if the thread is ending, and then the storage is simply freed.
        let _ = SPARES.try_with(|spares| {
            let class = class_of(self.len);
            if let Some(spares) = spares.borrow_mut().get_mut(class)
                && spares.len() < max_spares(class)
                && self.storage.len() > self.len
            {
                spares.push(std::mem::take(&mut self.storage));
            }
        });
    }
}

impl From<&[f32]> for Buffer {
    fn from(values: &[f32]) -> Self {
        let mut buffer = Self::scratch(values.len());
        buffer.copy_from_slice(values);
        buffer
    }
}

/// Takes the vector as it is: neither aligned nor recycled.
impl From<Vec<f32>> for Buffer {
    fn from(storage: Vec<f32>) -> Self {
        Self { len: storage.len(), storage, start: 0 }
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        Self::from(&self[..])
    }
}

impl PartialEq for Buffer {
    fn eq(&self, other: &Self) -> bool {
        self[..] == other[..]
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "[{} numbers]", self.len)
    }
}

impl Deref for Buffer {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.storage[self.start..][..self.len]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.start..][..self.len]
    }
}
