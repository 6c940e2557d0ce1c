//! Slots drawn from replay, and their agents' decisions as rows for a stack of networks.

use brink_common::Trajectory;
use brink_common::random::Rng;
use brink_nn::{Array, Backend};
use brink_rl::PolicyLayout;

use super::rows::RowId;

/// The start of one slot of an episode, or the view after its last.
#[derive(Clone, Copy)]
pub(super) struct Moment<'a> {
    pub path: &'a Trajectory,
    /// The place of `path` in the buffer, the oldest being 0.
    pub episode: usize,
    pub slot: usize,
}

impl<'a> Moment<'a> {
    /// Uniformly over all slots, with replacement. No episode is longer than `most_slots`.
    pub fn draw(
        paths: &'a [Trajectory],
        most_slots: usize,
        count: usize,
        rng: &mut Rng,
    ) -> Vec<Self> {
        let any = || {
            let episode = rng.below(paths.len());
            Self { path: &paths[episode], episode, slot: rng.below(most_slots) }
        };
        std::iter::repeat_with(any).filter(|at| at.slot < at.path.slots).take(count).collect()
    }

    pub fn next(self) -> Self {
        Self { slot: self.slot + 1, ..self }
    }

    /// Whether nothing follows, so that its value is 0.
    pub fn is_terminal(self) -> bool {
        self.path.terminated && self.slot == self.path.slots
    }

    pub fn is_active(self, agent: usize) -> bool {
        self.path.active[self.slot * self.path.agents + agent]
    }

    pub fn active_agents(self) -> impl Iterator<Item = usize> {
        (0..self.path.agents).filter(move |&agent| self.is_active(agent))
    }

    pub fn rewards(self) -> &'a [f32] {
        &self.path.rewards[self.slot * self.path.agents..][..self.path.agents]
    }

    pub fn state(self, width: usize) -> &'a [f32] {
        &self.path.states[self.slot * width..][..width]
    }

    pub fn observation(self, agent: usize, width: usize) -> &'a [f32] {
        &self.path.observations[(self.slot * self.path.agents + agent) * width..][..width]
    }

    pub fn action(self, agent: usize, width: usize) -> &'a [f32] {
        &self.path.actions[(self.slot * self.path.agents + agent) * width..][..width]
    }
}

/// A row for each active agent of each moment, in equal blocks for the networks.
pub(super) struct Decisions<'a, B> {
    backend: &'a B,
    moments: &'a [Moment<'a>],
    /// Each row's moment and agent; `None` pads a short block.
    pub rows: Vec<Option<(usize, usize)>>,
    pub count: usize,
}

impl<'a, B: Backend> Decisions<'a, B> {
    pub fn new(backend: &'a B, layout: &PolicyLayout, moments: &'a [Moment<'a>]) -> Self {
        let most_rows = moments.iter().map(|moment| moment.path.agents).sum::<usize>();
        let empty_block = |_| Vec::with_capacity(most_rows / layout.networks);
        let mut blocks: Vec<_> = (0..layout.networks).map(empty_block).collect();
        for (index, moment) in moments.iter().enumerate() {
            for agent in moment.active_agents() {
                blocks[layout.network_of(agent)].push(Some((index, agent)));
            }
        }
        let (count, size) =
            (blocks.iter().map(Vec::len).sum(), blocks.iter().map(Vec::len).fold(1, usize::max));
        blocks.iter_mut().for_each(|block| block.resize(size, None));
        let rows = if blocks.len() == 1 { blocks.remove(0) } else { blocks.concat() };
        Self { backend, moments, rows, count }
    }

    /// Each row's place in the buffer; `None` for padding.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = Option<RowId<'a>>> {
        let id = |(moment, agent): (usize, usize)| RowId { moment: self.moments[moment], agent };
        self.rows.iter().map(move |decision| decision.map(id))
    }

    /// `[rows, 1]`, with 0 for padding.
    pub fn column(&self, value: impl Fn(RowId<'a>) -> f32) -> Array<B> {
        self.backend.upload(self.ids().map(|id| id.map_or(0.0, &value)).collect(), 1)
    }

    /// `[rows, 1]`: each row's share of a mean over the decisions.
    pub fn shares(&self) -> Array<B> {
        self.column(|_| 1.0 / self.count as f32)
    }

    /// From `[rows, width]` to `[moments, agents · width]`, with zeros for the idle.
    pub fn join(&self, actions: &Array<B>, agents: usize) -> Array<B> {
        let cells = self.moments.len() * agents;
        let (mut sources, mut is_active) = (vec![0; cells], vec![0.0; cells]);
        for (row, decision) in self.rows.iter().enumerate() {
            if let Some((moment, agent)) = decision {
                sources[moment * agents + agent] = row as u32;
                is_active[moment * agents + agent] = 1.0;
            }
        }
        let joint = actions.gather(&self.backend.upload_indices(sources), 0..cells);
        (joint * &self.backend.upload(is_active, 1)).reshape(agents * actions.column_count())
    }

    /// The reverse of [`Self::join`]. What it puts in the padding means nothing.
    pub fn split(&self, joint: Array<B>, agents: usize) -> Array<B> {
        let cell = |(moment, agent)| (moment * agents + agent) as u32;
        let cells = self.rows.iter().map(|decision| decision.map_or(0, cell)).collect();
        let width = joint.column_count() / agents;
        joint.reshape(width).gather(&self.backend.upload_indices(cells), 0..self.rows.len())
    }
}
