fn main() -> std::process::ExitCode {
    brink::main(&brink::Catalog::default())
}
