//! Brink in a root that holds what the small image does, and nothing else: no /proc, /dev or /tmp.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::control_plane::{isolated, output_of, repository};
use crate::rig::process::Process;
use crate::rig::{PASSWORD, Rig, experiment, results, s3, trained};

/// Returns a command that runs inside `root`, as the image's user.
fn chrooted(root: &Path, line: &str) -> Command {
    let mut command = isolated("env");
    command.env("PATH", "/usr/bin:/usr/sbin");
    if root.metadata().unwrap().uid() == 0 {
        command.args(["chroot", "--userspec=65532:65532"]);
    } else {
        command.args(["unshare", "--map-user=65532", "--map-group=65532", "--root"]);
    }
    command.arg(root).args(line.split(' '));
    command
}

#[test]
fn the_last_stage_takes_what_fill_root_gathers_and_nothing_else() {
    let dockerfile = std::fs::read_to_string(repository().join("k8s/image/Dockerfile")).unwrap();
    let (build, last) = dockerfile.rsplit_once("FROM ").unwrap();
    assert!(build.contains("k8s/image/fill-root /image target/release/brink"));
    assert!(build.contains(&format!("FROM rust:{}-", env!("CARGO_PKG_RUST_VERSION"))));
    assert!(
        last.starts_with("scratch\nCOPY --from=build /image /\nENV PATH=/usr/bin\nUSER 65532:")
    );
    assert_eq!(last.matches("COPY").count(), 1);
}

#[test]
fn the_python_image_has_the_same_compiler_and_user() {
    let path = repository().join("k8s/image/python.Dockerfile");
    let dockerfile = std::fs::read_to_string(path).unwrap();
    assert!(dockerfile.contains(&format!("RUST_IMAGE=rust:{}-", env!("CARGO_PKG_RUST_VERSION"))));
    assert!(dockerfile.ends_with("USER 65532:65532\nENTRYPOINT [\"brink\"]\n"));
}

#[test]
fn a_cluster_trains_reports_and_hands_its_files_out_from_the_image_s_root() {
    let folder = TempDir::new().unwrap();
    let experiment = experiment("small", 0);
    let root = folder.path();
    let mut fill_root = isolated(repository().join("k8s/image/fill-root"));
    output_of(fill_root.arg(root).arg(env!("CARGO_BIN_EXE_brink")));
    // A pod adds its volumes and its list of hosts.
    std::fs::create_dir(root.join("data")).unwrap();
    std::fs::write(root.join("it.toml"), &experiment).unwrap();
    std::fs::write(root.join("etc/hosts"), "127.0.0.1 localhost\n").unwrap();
    for (path, mode) in [("", 0o755), ("data", 0o777), ("it.toml", 0o644), ("etc/hosts", 0o644)] {
        std::fs::set_permissions(root.join(path), PermissionsExt::from_mode(mode)).unwrap();
    }

    let rig = Rig::on_s3();
    let bucket = rig.s3.as_ref().unwrap();
    let command = |line: &str| {
        let redis = format!("redis://:{PASSWORD}@localhost:{}", rig.to_redis.address.port());
        let mut command = chrooted(root, line);
        command.env("BRINK_REDIS", redis).envs(s3::variables(bucket.address));
        command
    };
    let run = |line: &str| assert_eq!(rig.spawn(&mut command(line)).exit_code(), 0, "{line}");
    let _workers: [Process; 2] = ["brink learner --store /data/store", "brink actor"]
        .map(|line| rig.spawn(&mut command(line)));
    run("brink submit /it.toml --wait");
    run("brink report /data/store/small");

    let archive = command("tar -C /data/store -c small").output().unwrap();
    assert!(archive.status.success(), "{}", String::from_utf8_lossy(&archive.stderr));
    std::fs::write(rig.path("small.tar"), archive.stdout).unwrap();
    output_of(isolated("tar").args(["-xf", "small.tar"]).current_dir(rig.path("")));
    let table = std::fs::read(rig.path("small/results.csv")).unwrap();
    assert_eq!(results(&table), trained(&experiment));
    assert!(std::fs::read_to_string(rig.path("small/report.html")).unwrap().contains("mr-mappo"));

    // The S3 client does not start without the public certificate authorities.
    let learner = format!("brink learner --prefix other --store {}", s3::STORE);
    rig.spawn(&mut command(&learner)).await_log("storing in ");
}
