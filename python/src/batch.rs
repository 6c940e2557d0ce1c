//! Many episodes in step, as arrays. The work is done without the GIL.

use brink_common::Ending;
use brink_rl::check_actions;
use numpy::{PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::input::bad;
use crate::play::{Array, Play, array};
use crate::world::World;

/// Agents in all of a batch's episodes together.
const MOST_AGENTS: usize = 10_000_000;

/// Observations, who is active, rewards, terminations and truncations.
type Step<'py> =
    (Array<'py, f32>, Array<'py, bool>, Array<'py, f32>, Array<'py, bool>, Array<'py, bool>);

#[pyclass(module = "brink._native")]
pub struct Batch {
    world: World,
    plays: Vec<Play>,
}

#[pymethods]
impl Batch {
    #[new]
    fn new(world: &World, episodes: i64) -> PyResult<Self> {
        let most = MOST_AGENTS / world.job.shapes.agents;
        if !(1..=most as i64).contains(&episodes) {
            return Err(bad(format!("`episodes` must be between 1 and {most}, not {episodes}")));
        }
        Ok(Self { world: world.clone(), plays: (0..episodes).map(|_| Play::new(world)).collect() })
    }

    fn reset<'py>(&mut self, py: Python<'py>, first: u64) -> Step<'py> {
        self.advance(py, |world, index, play, _| play.reset(world, first + index as u64))
    }

    fn step<'py>(
        &mut self,
        py: Python<'py>,
        actions: PyReadonlyArrayDyn<'py, f32>,
    ) -> PyResult<Step<'py>> {
        let (actions, width) = (self.checked(py, &actions)?, self.joint_width());
        Ok(self
            .advance(py, |_, index, play, rewards| play.step(&actions[index * width..], rewards)))
    }

    fn act<'py>(&mut self, py: Python<'py>, policy: &str) -> PyResult<Array<'py, f32>> {
        let policy = self.world.fixed_policy(policy)?;
        self.check_running()?;
        let actions = vec![0.0; self.plays.len() * self.joint_width()];
        Ok(self.fill(py, &self.action_shape(), actions, |play, joint| play.act(policy, joint)))
    }

    fn refine<'py>(
        &mut self,
        py: Python<'py>,
        actions: PyReadonlyArrayDyn<'py, f32>,
        candidates: Option<Vec<String>>,
    ) -> PyResult<Array<'py, f32>> {
        let candidates = self.world.candidates_named(candidates)?;
        let actions = self.checked(py, &actions)?.to_vec();
        let refine = |play: &mut Play, joint: &mut [f32]| _ = play.refine(&candidates, joint);
        Ok(self.fill(py, &self.action_shape(), actions, refine))
    }

    fn state<'py>(&mut self, py: Python<'py>) -> PyResult<Array<'py, f32>> {
        self.plays[0].check_begun()?;
        let shape = [self.plays.len(), self.world.job.shapes.state];
        Ok(self.fill(py, &shape, vec![0.0; shape[0] * shape[1]], Play::state))
    }

    fn figures<'py>(&mut self, py: Python<'py>) -> PyResult<Array<'py, f64>> {
        self.plays[0].check_begun()?;
        let shape = [self.plays.len(), self.world.job.kind.figures.len()];
        Ok(array(py, &shape, self.plays.iter_mut().flat_map(Play::figures).collect()))
    }

    /// In each episode.
    fn agents<'py>(&self, py: Python<'py>) -> Array<'py, i64> {
        array(py, &[self.plays.len()], self.plays.iter().map(|play| play.agents as i64).collect())
    }

    fn is_done(&self) -> bool {
        self.check_running().is_err()
    }
}

impl Batch {
    fn action_shape(&self) -> [usize; 3] {
        [self.plays.len(), self.world.job.shapes.agents, self.world.job.shapes.action()]
    }

    fn joint_width(&self) -> usize {
        self.world.job.shapes.agents * self.world.job.shapes.action()
    }

    fn check_running(&self) -> PyResult<()> {
        self.plays
            .iter()
            .find(|play| play.ending.is_none())
            .unwrap_or(&self.plays[0])
            .check_running()
    }

    fn checked<'a>(
        &self,
        py: Python<'_>,
        actions: &'a PyReadonlyArrayDyn<'_, f32>,
    ) -> PyResult<&'a [f32]> {
        self.check_running()?;
        let (wanted @ [_, agents, _], found) = (self.action_shape(), actions.shape());
        if found != wanted {
            let reason = format!("must be [episodes, agents, action] = {wanted:?}, not {found:?}");
            return Err(bad(format!("the actions' shape {reason}")));
        }
        let actions = actions.as_slice()?;
        py.detach(|| check_actions(actions, &self.world.job.shapes)).map_err(|(row, reason)| {
            bad(format!("actions[{}, {}]: {reason}", row / agents, row % agents))
        })?;
        Ok(actions)
    }

    /// Lets each episode write its part of `values`.
    fn fill<'py>(
        &mut self,
        py: Python<'py>,
        shape: &[usize],
        mut values: Vec<f32>,
        write: impl Fn(&mut Play, &mut [f32]) + Sync,
    ) -> Array<'py, f32> {
        let parts = values.chunks_exact_mut(shape[1..].iter().product());
        py.detach(|| self.plays.iter_mut().zip(parts).for_each(|(play, part)| write(play, part)));
        array(py, shape, values)
    }

    /// Moves each episode on and observes it at once, while it is in the cache.
    fn advance<'py>(
        &mut self,
        py: Python<'py>,
        change: impl Fn(&World, usize, &mut Play, &mut [f32]) + Sync,
    ) -> Step<'py> {
        let Self { world, plays } = self;
        let shape @ [count, agents, width] =
            [plays.len(), world.job.shapes.agents, world.job.shapes.observation];
        let (observations, active, rewards) = py.detach(|| {
            let mut observations = vec![0.0; count * agents * width];
            let (mut active, mut rewards) =
                (vec![false; count * agents], vec![0.0; count * agents]);
            for (index, play) in plays.iter_mut().enumerate() {
                let first = index * agents;
                change(world, index, play, &mut rewards[first..]);
                play.observe(&mut observations[first * width..], &mut [], &mut active[first..]);
            }
            (observations, active, rewards)
        });
        let [terminated, truncated] = [Ending::Terminated, Ending::Truncated]
            .map(|ending| plays.iter().map(|play| play.ending == Some(ending)).collect())
            .map(|flags| array(py, &[count], flags));
        let (active, rewards) = (array(py, &shape[..2], active), array(py, &shape[..2], rewards));
        (array(py, &shape, observations), active, rewards, terminated, truncated)
    }
}
