//! Links libtorch into a package's binaries and tests. Cargo passes linker flags on to no other
//! package, so `learner` and `brink` run this script too.

pub fn main() {
    println!("cargo::rerun-if-env-changed=LIBTORCH");
    if std::env::var_os("CARGO_FEATURE_TORCH").is_none() {
        return;
    }
    if let Ok(libtorch) = std::env::var("LIBTORCH") {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{libtorch}/lib");
    }
    // No symbol of libtorch.so is used, so the linker would drop it. But it is what loads
    // libtorch_cuda.so, without which libtorch sees no GPU.
    println!("cargo::rustc-link-arg=-Wl,--push-state,--no-as-needed,-ltorch,--pop-state");
}
