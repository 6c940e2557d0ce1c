//! A CSV file that is read comes back the same from its stored copy, and gives finite episodes.

use std::sync::Arc;

use brink_actor::Player;
use brink_common::random::Rng;
use brink_common::{Purpose, RunSpec};
use brink_experiment::data::DataKind;
use brink_experiment::{Catalog, data};
use brink_rl::Assignment;
use serde_json::json;

use crate::mutation::pick;
use crate::{fuzz, mutation};

const POSITIONS: [&str; 3] = [
    "kind,id,x,y\nuser,1,3.5,4\nuser,2,-20,7\nuser,a,9,9\nap,,0,1\nap,,30,1\nserver,,5,5",
    "Survey\nType;Lat;Lon\nUE;48,1001;11,5\nue;48,1003;11,5002\nue;48,1;11,5004\nBS;48,1;11,5",
    "x_m\ty_m\n0\t0\n10\t1\n3\t30",
];
const TASKS: [&str; 3] = [
    "slot,user,size_mb,work_gcycles\n0,1,1.5,2\n0,2,0.5,1\n1,a,2,2\n1,a,1,3\n5,2,1,1\n9,1,4,0.5",
    "time;device;size_kb\n2024-03-01 10:00:00;1;50,5\n2024-03-01 10:00:00.5;2;70\n2024-03-01 10:00:09;A;9",
    "time_ms\tbytes\tcycles_per_bit\n0\t50000\t500\n150\t90000\t900\n4000\t1\t700",
];
const CELLS: [&str; 36] = [
    "",
    "0",
    "-0",
    "1",
    "2",
    "a",
    "1e-6",
    "1e-300",
    "1e5",
    "1e9",
    "1e308",
    "-1e8",
    "8999999999999999",
    "1,000",
    "1.000",
    "1 000,5",
    "NaN",
    "inf",
    "90",
    "-180",
    "\"",
    "\"x,\n;\"",
    "=1",
    "'7",
    "#",
    "İ",
    "7.0.0",
    "\u{feff}",
    "user",
    "server",
    "ap",
    "x",
    "id",
    "slot",
    "size_gb",
    "9999-12-31T23:59:60+23:59",
];

fn mutated(rng: &mut Rng, text: &str) -> Vec<u8> {
    let delimiter = [';', '\t', ','].into_iter().find(|&mark| text.contains(mark)).unwrap();
    let mut rows: Vec<Vec<&str>> =
        text.lines().map(|line| line.split(delimiter).collect()).collect();
    for _ in 0..rng.below(3) {
        let row = rng.below(rows.len());
        let column = rng.below(4);
        match (rng.below(6), rows.get_mut(row)) {
            (0, _) | (_, None) => mutation::mutate_list(rng, &mut rows),
            (1, Some(cells)) => mutation::mutate_list(rng, cells),
            (_, Some(cells)) => {
                cells.iter_mut().skip(column).take(1).for_each(|cell| *cell = *pick(rng, &CELLS))
            }
        }
    }
    let text = Vec::from_iter(rows.iter().map(|row| row.join(&delimiter.to_string()))).join("\r\n");
    let mut bytes = match rng.below(10) {
        0 => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => text.into_bytes(),
    };
    if rng.below(4) == 0 {
        mutation::mutate_bytes(rng, &mut bytes);
    }
    bytes
}

#[test]
fn positions_and_tasks() {
    fuzz(5000, |rng| {
        let (kind, policy) = *pick(
            rng,
            &[("noma", "master"), ("noma", "random"), ("ucmec", "search"), ("ucmec", "random")],
        );
        let mut settings = json!({
            "scenario.kind": kind, "scenario.slots": 3, "method.algorithm": policy,
            "scenario.speed_m_per_s": [0, rng.below(2)], "scenario.observation": "full",
        });
        if kind == "ucmec" {
            settings["scenario.cluster_size"] = 1.into();
        }
        // These references keep the datasets loaded while unused ones are forgotten.
        let mut datasets = Vec::new();
        let files = [(DataKind::Positions, POSITIONS), (DataKind::Tasks, TASKS)];
        for (sort, texts) in &files[pick(rng, &[0..1, 1..2, 0..2]).clone()] {
            let text = *pick(rng, texts);
            let Ok(dataset) = data::parse(*sort, "f", &mutated(rng, text)) else { return false };
            let restored = data::restore(&dataset.name, &data::to_csv(&dataset.content)).unwrap();
            assert_eq!(restored.content, dataset.content);
            settings[format!("scenario.{}", sort.key())] = dataset.name.into();
            datasets.push(restored);
        }
        brink_sim::data::evict_unused(0);
        let spec = RunSpec { settings: serde_json::from_value(settings).unwrap(), seed: 1 };
        let Ok(job) = Catalog::default().job(&spec) else { return false };
        assert_eq!(Catalog::default().job(&job.spec).unwrap().spec, job.spec);
        let job = Arc::new(job);
        let purpose = Purpose::Evaluation;
        let assignment = Assignment { job, purpose, episodes: 0..1, policy: None };
        let episode = Player::new(&assignment).play(rng.below(9) as u64, None);
        assignment.job.check_episode(&episode, purpose).unwrap();
        true
    });
}
