use clap::Parser;
use std::process::ExitCode;

fn main() -> ExitCode {
    match varnish_operator::cli::Command::parse().execute() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
