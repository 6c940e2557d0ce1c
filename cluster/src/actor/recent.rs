//! A small cache that drops what was used longest ago.

use std::collections::VecDeque;

pub struct Recent<K, V, const SIZE: usize>(VecDeque<(K, V)>);

impl<K, V, const SIZE: usize> Default for Recent<K, V, SIZE> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<K: PartialEq + Clone, V: Clone + Default, const SIZE: usize> Recent<K, V, SIZE> {
    pub fn get_or_default(&mut self, key: &K) -> V {
        let known = self.0.iter().position(|(known, _)| known == key);
        let entry = known.and_then(|index| self.0.remove(index));
        self.0.truncate(SIZE - 1);
        self.0.push_front(entry.unwrap_or_else(|| (key.clone(), V::default())));
        self.0[0].1.clone()
    }
}
