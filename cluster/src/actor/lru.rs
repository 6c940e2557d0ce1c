//! A small cache that evicts the least recently used entry.

use std::collections::VecDeque;

pub struct LruCache<K, V, const CAPACITY: usize> {
    /// The most recently used entry is at the front.
    entries: VecDeque<Entry<K, V>>,
}

struct Entry<K, V> {
    key: K,
    value: V,
}

impl<K, V, const CAPACITY: usize> Default for LruCache<K, V, CAPACITY> {
    fn default() -> Self {
        Self { entries: VecDeque::new() }
    }
}

impl<K: PartialEq + Clone, V: Clone + Default, const CAPACITY: usize> LruCache<K, V, CAPACITY> {
    pub fn get_or_default(&mut self, key: &K) -> V {
        let position = self.entries.iter().position(|entry| entry.key == *key);
        let entry = position.and_then(|index| self.entries.remove(index));
        self.entries.truncate(CAPACITY - 1);
        self.entries
            .push_front(entry.unwrap_or_else(|| Entry { key: key.clone(), value: V::default() }));
        self.entries[0].value.clone()
    }
}
