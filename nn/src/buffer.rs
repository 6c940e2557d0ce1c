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

type Spares = Vec<Box<Storage>>;

thread_local! {
    static SPARES: RefCell<[Spares; CLASSES]> = const {
        RefCell::new([const { Vec::new() }; CLASSES])
    };
}

/// It is one pointer, since a loss moves its arrays far more often than it makes them. The pointer
/// is taken only while the buffer is dropped.
pub struct Buffer(Option<Box<Storage>>);

struct Storage {
    /// This is a line longer than its size class, so that the numbers can start on a line.
    numbers: Vec<f32>,
    start: usize,
    len: usize,
    /// The size class of a storage that is recycled, or else [`CLASSES`].
    class: usize,
}

fn class_of(len: usize) -> usize {
    len.div_ceil(LINE).next_power_of_two().trailing_zeros() as usize
}

impl Storage {
    #[cold]
    fn aligned(len: usize) -> Box<Self> {
        let class = class_of(len).min(CLASSES);
        let capacity = if class < CLASSES { LINE << class } else { len };
        let numbers = vec![0.0; capacity + LINE];
        let start =
            numbers.as_ptr().addr().wrapping_neg() % size_of::<[f32; LINE]>() / size_of::<f32>();
        Box::new(Self { numbers, start, len, class })
    }
}

impl Buffer {
    /// The buffer holds whatever its last user left, so each element must be written before it is
    /// read.
    #[inline]
    pub fn scratch(len: usize) -> Self {
        let class = class_of(len);
        let spare = SPARES.with_borrow_mut(|spares| spares.get_mut(class)?.pop());
        let mut storage = spare.unwrap_or_else(|| Storage::aligned(len));
        storage.len = len;
        Self(Some(storage))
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
    #[inline]
    fn drop(&mut self) {
        let Some(storage) = self.0.take() else { return };
        // The spares are gone if the thread is ending, and then the storage is simply freed.
        let _ = SPARES.try_with(|spares| {
            if let Some(spares) = spares.borrow_mut().get_mut(storage.class)
                && spares.len() < max_spares(storage.class)
            {
                spares.push(storage);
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
    fn from(numbers: Vec<f32>) -> Self {
        Self(Some(Box::new(Storage { len: numbers.len(), numbers, start: 0, class: CLASSES })))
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
        write!(formatter, "[{} numbers]", self.len())
    }
}

impl Deref for Buffer {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        self.0.as_ref().map_or(&[], |storage| &storage.numbers[storage.start..][..storage.len])
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        let Some(storage) = &mut self.0 else { return &mut [] };
        &mut storage.numbers[storage.start..][..storage.len]
    }
}
