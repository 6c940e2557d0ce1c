//! Brink's whole command line, cluster included, with two more kinds of scenario.

mod aloha;
mod battery;

fn main() -> std::process::ExitCode {
    let catalog = brink::Catalog::default()
        .with_variant::<battery::BatteryAware>()
        .with(&aloha::KIND)
        // The source text is hashed, so that results made before an edit are never mixed with those
        // made after it.
        .with_source(concat!(include_str!("battery.rs"), include_str!("aloha.rs")));
    brink::main(&catalog)
}
