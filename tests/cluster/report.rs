use crate::rig::Rig;
use crate::rig::s3::STORE;

#[test]
fn a_report_is_read_from_s3_and_written_there() {
    let mut rig = Rig::on_s3();
    rig.write("name = 'x'\nseeds = [1, 2]\n[[method]]\nalgorithm = 'mappo'\nepisodes = 3");
    rig.expect(0, &format!("train it.toml --out {STORE}/x --set evaluation.episodes=2"));
    rig.expect(0, "train it.toml --set evaluation.episodes=2 --set seeds=[3]");
    rig.expect(0, &format!("report {STORE}/x out/x --label mappo=both"));
    let objects = rig.s3.as_ref().unwrap().objects();
    let text = |name| String::from_utf8_lossy(&objects[&format!("some/prefix/x/{name}")]);
    assert!(text("report.html").contains(">both</text>"));
    assert!(text("figures/training-reward.csv").contains("\nboth,3,3,"));
}
