//! Actions in the form that losses use: a Gaussian's numbers as they are, and a choice one-hot.

use brink_nn::{Array, Backend, Var};

use crate::HeadColumns;

/// A batch of actions, head by head.
pub struct Actions<B: Backend> {
    pub heads: Vec<HeadActions<B>>,
}

pub struct HeadActions<B: Backend> {
    /// `[rows, the head's outputs]`
    pub values: Array<B>,
    /// This column is 1 where the head counts. It is `None` if the head always does.
    pub is_used: Option<Array<B>>,
}

impl<B: Backend> Actions<B> {
    /// Applies a function, such as a choice of rows, to each of its arrays.
    pub fn map(&self, function: impl Fn(&Array<B>) -> Array<B>) -> Self {
        let head = |HeadActions { values, is_used }: &HeadActions<B>| HeadActions {
            values: function(values),
            is_used: is_used.as_ref().map(&function),
        };
        Self { heads: self.heads.iter().map(head).collect() }
    }
}

impl<B: Backend> HeadActions<B> {
    /// Keeps a column where the head counts, and gives 0 elsewhere.
    pub fn where_used<'n>(&self, column: Var<'n, B>) -> Var<'n, B> {
        self.is_used.iter().fold(column, |column, is_used| column * is_used)
    }
}

/// Writes one head of an action over zeros, of which there is one for each of the head's outputs.
#[inline]
pub(crate) fn encode(columns: &HeadColumns, action: &[f32], values: &mut [f32]) {
    let own = &action[columns.action.clone()];
    match columns.head.is_continuous() {
        true => values.iter_mut().zip(own).for_each(|(value, own)| *value = *own),
        // A user's master may name a choice that does not exist, which the episode's check reports.
        false => values.get_mut(own[0] as usize).into_iter().for_each(|value| *value = 1.0),
    }
}
