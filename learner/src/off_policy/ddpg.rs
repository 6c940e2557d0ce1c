//! A step of MADDPG or MATD3. All agents earn the team's reward, so one critic Q(s, a₁…a_N), or one
//! pair of twins, serves them all.

use brink_common::random::Rng;
use brink_nn::{Array, Backend, Network};
use brink_rl::method::{DdpgKeys, Td3Keys};

use super::batch::{Decisions, Moment};
use super::heads::{Relaxed, target_actions};
use super::rows::{Field, RowId};
use super::{Replayer, regress};

impl<B: Backend> Replayer<B> {
    /// Returns the first critic's figures.
    pub(super) fn ddpg_step(
        &mut self,
        moments: &[Moment<'_>],
        keys: &DdpgKeys,
        td3: Option<&Td3Keys>,
        rng: &mut Rng,
    ) -> Array<B> {
        let states = self.states(moments);
        let figures = self.fit_critics(moments, &states, td3, rng);
        let delay = td3.map_or(1, |td3| td3.actor_delay);
        if self.steps.is_multiple_of(delay) {
            if self.steps > self.warmup_steps {
                let by_outputs = self.actor_gradient(moments, &states, keys, rng);
                let number = self.steps / delay - self.warmup_steps / delay;
                self.actors.descend(&self.backend, &by_outputs, number);
            }
            for stack in self.critics.iter_mut().chain([&mut self.actors]) {
                stack.move_target(self.method.keys.target_rate);
            }
        }
        figures
    }

    /// Each critic descends the mean of (Q(s, a) − y)².
    fn fit_critics(
        &mut self,
        moments: &[Moment<'_>],
        states: &Array<B>,
        td3: Option<&Td3Keys>,
        rng: &mut Rng,
    ) -> Array<B> {
        let targets = self.targets(moments, td3, rng);
        let inputs = Array::side_by_side([states, &self.executed(moments)]);
        let shares = self.column(moments, |_| 1.0 / moments.len() as f64);
        let (backend, number) = (&self.backend, self.steps);
        let mut figures = backend.map(self.critics.iter_mut().collect(), |critic| {
            let values = critic.online.forward(backend, inputs.clone());
            let (by_values, figures) = regress(values, &targets, &shares);
            critic.descend(backend, &by_values, number);
            figures
        });
        figures.swap_remove(0)
    }

    /// y = r + γ·min Q′(s′, μ′(o′)), the minimum being over the target critics.
    fn targets(&self, moments: &[Moment<'_>], td3: Option<&Td3Keys>, rng: &mut Rng) -> Array<B> {
        let (Self { backend, layout, shapes, .. }, keys) = (self, &self.method.keys);
        let rewards = self.column(moments, |moment| {
            let total: f64 = moment.rewards().iter().copied().map(f64::from).sum();
            keys.reward_scale * total / moment.path.agents as f64
        });
        if keys.gamma == 0.0 {
            return rewards;
        }
        let next: Vec<_> = moments.iter().map(|moment| moment.next()).collect();
        let decisions = Decisions::new(backend, layout, &next);
        let outputs = self
            .actors
            .target
            .predict(backend, &self.replay.gather(Field::Observation, decisions.ids()));
        let actions = target_actions(backend, (&layout.places(), &outputs), td3, rng);
        let inputs =
            Array::side_by_side([&self.states(&next), &decisions.join(&actions, shapes.agents)]);
        let values = self.critics.iter().map(|critic| critic.target.predict(backend, &inputs));
        let least = values.reduce(|least, values| least.min(&values)).expect("there is a critic");
        least * &self.column(&next, |next| if next.is_terminal() { 0.0 } else { keys.gamma })
            + &rewards
    }

    /// Of −mean Q(s, μ(o)) + penalty·mean(output²), by the actors' outputs. All agents act anew
    /// at once, so one pass through the critic gives each its ∂Q/∂a.
    fn actor_gradient(
        &mut self,
        moments: &[Moment<'_>],
        states: &Array<B>,
        keys: &DdpgKeys,
        rng: &mut Rng,
    ) -> Array<B> {
        let by_values = self.column(moments, |_| -1.0 / moments.len() as f64);
        let Self { backend, layout, shapes, actors, critics, replay, .. } = self;
        let (backend, places) = (&*backend, layout.places());
        let decisions = Decisions::new(backend, layout, moments);
        let outputs =
            actors.online.forward(backend, replay.gather(Field::Observation, decisions.ids()));
        let relaxed = Relaxed::new(backend, (&places, &outputs), keys.temperature as f32, rng);

        let critic = &mut critics[0].online.groups[0].network;
        critic.forward(Array::side_by_side([
            states,
            &decisions.join(&relaxed.actions, shapes.agents),
        ]));
        let by_inputs = critic.input_gradient(&by_values);
        let by_joint = by_inputs.columns(shapes.state..by_inputs.column_count());
        let by_outputs = relaxed.gradient(&decisions.split(by_joint, shapes.agents));

        let numbers = decisions.count.max(1) * layout.architecture.outputs;
        let by_penalty = outputs * (2.0 * keys.output_penalty / numbers as f64) as f32;
        (by_outputs + &by_penalty) * &decisions.column(|_| 1.0)
    }

    fn states(&self, moments: &[Moment<'_>]) -> Array<B> {
        let ids = moments.iter().map(|&moment| Some(RowId { moment, agent: 0 }));
        self.replay.gather(Field::State, ids)
    }

    /// The joint actions that were played, with zeros for the idle.
    fn executed(&self, moments: &[Moment<'_>]) -> Array<B> {
        let agents = self.shapes.agents;
        let ids = moments.iter().flat_map(|&moment| {
            let acts = move |agent| agent < moment.path.agents && moment.is_active(agent);
            (0..agents).map(move |agent| acts(agent).then_some(RowId { moment, agent }))
        });
        let actions = self.replay.gather_counted(Field::Action, moments.len() * agents, ids);
        actions.reshape(agents * self.layout.architecture.outputs)
    }

    fn column(&self, moments: &[Moment<'_>], value: impl Fn(Moment<'_>) -> f64) -> Array<B> {
        self.backend.upload(moments.iter().map(|&moment| value(moment) as f32).collect(), 1)
    }
}
