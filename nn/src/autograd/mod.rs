//! Reverse-mode differentiation of the back end's array operations.
//!
//! Each operation on a [`Var`] records a node with its vector-Jacobian product (VJP): the function
//! that turns the gradient of its result into the gradients of its operands. A network is a single
//! node, so its fused kernels and their fixed order of sums are untouched.

mod arithmetic;
mod functions;
mod shape;

use std::cell::Cell;
use std::rc::Rc;

use crate::array::Array;
use crate::backend::Backend;

/// An array that remembers how it was computed. One that is made from an [`Array`] is a constant.
/// `'n` is the time for which the networks in its history are borrowed.
pub struct Var<'n, B: Backend> {
    value: Rc<Array<B>>,
    node: Option<NodeRef<'n, B>>,
}

pub(crate) struct NodeRef<'n, B: Backend>(Rc<Node<B, Backward<'n, B>>>);

type Backward<'n, B> = dyn Fn(Option<Array<B>>, &mut Queue<'n, B>) + 'n;

struct Node<B: Backend, F: ?Sized> {
    /// The length of the longest path to a leaf, so every node is deeper than its operands.
    depth: usize,
    /// The sum of the gradients that have reached it so far.
    gradient: Cell<Option<Array<B>>>,
    is_queued: Cell<bool>,
    backward: F,
}

/// The nodes whose VJP is still to run, in order of depth. The order follows from the loss's
/// formula alone, so gradients are always summed in the same order.
struct Queue<'n, B: Backend>(Vec<NodeRef<'n, B>>);

/// Returns the gradient with respect to `inputs` of the column that `loss_fn` gives, summed with
/// these `weights`, and whatever else `loss_fn` returns. The sum itself is never computed.
pub fn gradient<'n, B: Backend, T>(
    inputs: Array<B>,
    weights: &Array<B>,
    loss_fn: impl FnOnce(Var<'n, B>) -> (Var<'n, B>, T),
) -> (Array<B>, T) {
    let value = Rc::new(inputs);
    let result = Rc::new(Cell::new(None));
    let destination = result.clone();
    let leaf = NodeRef::new(0, move |gradient, _| destination.set(gradient));
    let (losses, others) = loss_fn(Var { value: value.clone(), node: Some(leaf) });
    losses.backward_from(weights.clone());
    (result.take().unwrap_or_else(|| Rc::unwrap_or_clone(value) * 0.0), others)
}

impl<'n, B: Backend> Var<'n, B> {
    pub fn value(&self) -> &Array<B> {
        &self.value
    }

    /// Returns a copy of the value, through which no gradient flows.
    pub fn detach(&self) -> Array<B> {
        Array::clone(&self.value)
    }

    /// Gives up the value, through which no gradient then flows.
    pub fn into_value(self) -> Array<B> {
        self.into_parts().0
    }

    pub fn requires_grad(&self) -> bool {
        self.node.is_some()
    }

    /// Sets the gradient of every network that this loss, a single number, was computed from.
    pub fn backward(self, backend: &B) {
        self.backward_from(Array(backend.zeros(1, 1)).affine(1.0, 1.0));
    }

    fn backward_from(self, gradient: Array<B>) {
        let shape = B::shape(&self.value.0);
        assert_eq!(shape, B::shape(&gradient.0), "the loss has the wrong shape");
        let mut queue = Queue(Vec::with_capacity(16));
        if let Some(node) = self.node {
            queue.add(&node, gradient);
        }
        while let Some(NodeRef(node)) = queue.0.pop() {
            node.is_queued.set(false);
            (node.backward)(node.gradient.take(), &mut queue);
        }
    }

    /// Gives up the value, without a copy if nothing else holds it.
    pub(crate) fn into_parts(self) -> (Array<B>, Option<NodeRef<'n, B>>) {
        (Rc::unwrap_or_clone(self.value), self.node)
    }

    /// Records an operation of one operand.
    pub(crate) fn from_parent(
        value: impl Into<Rc<Array<B>>>,
        parent: Option<NodeRef<'n, B>>,
        vjp: impl Fn(Array<B>) -> Array<B> + 'n,
    ) -> Self {
        let record = |parent: NodeRef<'n, B>| {
            NodeRef::with_vjp(parent.depth() + 1, move |gradient, queue| {
                queue.add(&parent, vjp(gradient));
            })
        };
        Self { value: value.into(), node: parent.map(record) }
    }

    /// Records an operation whose VJP must run even if its operand is a constant.
    pub(crate) fn with_side_effect(
        value: Array<B>,
        parent: Option<NodeRef<'n, B>>,
        vjp: impl Fn(Array<B>) -> Option<Array<B>> + 'n,
    ) -> Self {
        let depth = parent.as_ref().map_or(0, |parent| parent.depth() + 1);
        let node = NodeRef::with_vjp(depth, move |gradient, queue| {
            if let Some((parent, gradient)) = parent.as_ref().zip(vjp(gradient)) {
                queue.add(parent, gradient);
            }
        });
        Self { value: value.into(), node: Some(node) }
    }

    fn derive(
        &self,
        value: impl Into<Rc<Array<B>>>,
        vjp: impl Fn(Array<B>) -> Array<B> + 'n,
    ) -> Self {
        Self::from_parent(value, self.node.clone(), vjp)
    }
}

impl<'n, B: Backend> NodeRef<'n, B> {
    fn new(depth: usize, backward: impl Fn(Option<Array<B>>, &mut Queue<'n, B>) + 'n) -> Self {
        let gradient = Cell::new(None);
        Self(Rc::new(Node { depth, gradient, is_queued: Cell::new(false), backward }))
    }

    fn with_vjp(depth: usize, vjp: impl Fn(Array<B>, &mut Queue<'n, B>) + 'n) -> Self {
        Self::new(depth, move |gradient, queue| {
            vjp(gradient.expect("a gradient queued this node"), queue);
        })
    }

    fn depth(&self) -> usize {
        self.0.depth
    }
}

impl<'n, B: Backend> Queue<'n, B> {
    /// Adds to a node's gradient.
    fn add(&mut self, node: &NodeRef<'n, B>, gradient: Array<B>) {
        let slot = &node.0.gradient;
        if let Some(earlier) = slot.replace(Some(gradient)) {
            slot.set(slot.take().map(|gradient| earlier + &gradient));
        }
        self.schedule(node);
    }

    fn schedule(&mut self, node: &NodeRef<'n, B>) {
        if !node.0.is_queued.replace(true) {
            // The queue is short, and a node mostly belongs at its end.
            let before = self.0.iter().rposition(|other| other.depth() <= node.depth());
            self.0.insert(before.map_or(0, |index| index + 1), node.clone());
        }
    }
}

impl<B: Backend> Clone for NodeRef<'_, B> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<B: Backend> Clone for Var<'_, B> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), node: self.node.clone() }
    }
}

impl<B: Backend> From<Array<B>> for Var<'_, B> {
    fn from(value: Array<B>) -> Self {
        Self { value: value.into(), node: None }
    }
}

impl<B: Backend> From<&Array<B>> for Var<'_, B> {
    fn from(value: &Array<B>) -> Self {
        value.clone().into()
    }
}

impl<B: Backend> From<&Self> for Var<'_, B> {
    fn from(var: &Self) -> Self {
        var.clone()
    }
}
