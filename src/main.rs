use std::process::ExitCode;

fn main() -> ExitCode {
    let command =
        varnish_operator::cli::Command::of(std::env::args_os().collect()).unwrap_or_else(|error| error.exit());
    command.execute().inspect_err(|error| eprintln!("error: {error:#}")).unwrap_or(ExitCode::FAILURE)
}
