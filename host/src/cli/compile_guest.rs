use std::process::ExitCode;

pub fn run() -> anyhow::Result<ExitCode> {
    crate::sandbox::compile_stdin()?;
    Ok(ExitCode::SUCCESS)
}
