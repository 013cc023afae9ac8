/// Most of a pass is small allocations, which cost less here than in glibc.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
fn main() -> std::process::ExitCode {
    windlass::main()
}
