#[global_allocator]
static ALLOCATOR: brink::Allocator = brink::Allocator;

fn main() -> std::process::ExitCode {
    brink::main(&brink::Catalog::default())
}
