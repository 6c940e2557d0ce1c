//! Observes, acts by a fixed policy and steps, with no Python, and prints the slots a CPU second:
//! `cargo bench --bench stepping -- POLICY EPISODES [scenario.KEY=VALUE]...`

use std::hint::black_box;

use anyhow::{Context, bail};
use brink_common::{Purpose, View, seeding};
use brink_experiment::Catalog;
use brink_experiment::file::Draft;
use brink_rl::method::Method;
use cpu_time::ProcessTime;

fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let (policy, episodes) = arguments.next().zip(arguments.next()).context("too few arguments")?;
    let mut draft = Draft::default();
    arguments.try_for_each(|setting| draft.set(&setting))?;
    let job =
        draft.job(&Catalog::default(), &[("method.algorithm", policy.into(), "POLICY")], 0)?;
    let Method::Fixed(policy) = job.method else { bail!("POLICY must be a fixed policy") };

    let (mut environment, mut slots, start) = (job.environment(), 0.0, ProcessTime::now());
    for episode in 0..episodes.parse()? {
        let agents = environment.reset(seeding::environment(0, Purpose::Evaluation, episode));
        let rng = &mut seeding::action_sampling(0, Purpose::Evaluation, episode);
        let [observations, actions, rewards] =
            &mut [job.env_spec.observation(), job.env_spec.action(), 1]
                .map(|n| vec![0.0; agents * n]);
        let (active, mut ending) = (&mut vec![false; agents], None);
        loop {
            environment.observe(View { observations, state: &mut [], active });
            black_box(&observations);
            if ending.is_some() {
                break;
            }
            environment.act(policy, rng, actions);
            ending = environment.step(actions, rewards, None);
            slots += 1.0;
        }
    }
    println!("{}", slots / start.elapsed().as_secs_f64());
    Ok(())
}
