//! Brink's whole command line, cluster included, with three more kinds of scenario and one more
//! algorithm.

mod aloha;
mod battery;
mod reinforce;
mod uplink;

#[global_allocator]
static ALLOCATOR: brink::Allocator = brink::Allocator;

/// The source text is hashed, so that results made before an edit are never mixed with those made
/// after it.
const SOURCE: &str = concat!(
    include_str!("aloha.rs"),
    include_str!("battery.rs"),
    include_str!("reinforce.rs"),
    include_str!("uplink.rs"),
);

fn main() -> std::process::ExitCode {
    let catalog = brink::Catalog::default()
        .with_variant::<battery::BatteryAware>()
        .with(&aloha::KIND)
        .with(&uplink::KIND)
        .with_algorithm(&reinforce::KIND)
        .with_source(SOURCE);
    brink::main(&catalog)
}
