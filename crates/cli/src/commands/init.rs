use crate::output::{self, Exit, shell_word};
use ratchetflow::{Error, Result};
use std::{fs, path::PathBuf};

const FILES: [(&str, &str); 2] = [
    ("refund.yml", include_str!("../../starter/refund.yml")),
    ("shop.yml", include_str!("../../starter/shop.yml")),
];

#[derive(clap::Args)]
pub struct Args {
    /// Where to write it
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub fn run(Args { dir }: Args) -> Result<Exit> {
    let paths = FILES.map(|(name, _)| dir.join(name));
    if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        let message =
            format!("{} exists, so nothing was written; name another folder", taken.display());
        return Err(Error::configuration(message));
    }
    let write = || {
        fs::create_dir_all(&dir)?;
        paths.iter().zip(FILES).try_for_each(|(path, (_, text))| fs::write(path, text))
    };
    write().map_err(|error| {
        Error::configuration(format!("cannot write to {}: {error}", dir.display()))
    })?;
    paths.iter().for_each(|path| output::data(path.to_string_lossy()));
    let file = shell_word(&paths[0].to_string_lossy());
    output::note(format!(
        "Try it:\n  ratchetflow run {file}\n  ratchetflow run {file} --input '{{\"amount\": \
         250}}'   # waits for approval"
    ));
    Ok(Exit::Succeeded)
}
