use crate::output::{self, Exit, plain};
use crate::target::Target;
use crate::target::local_user;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ratchetflow::{Error, Result, Role, User};
use std::io::{IsTerminal, stdin};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add an account, or replace one. The password is asked for, or read from standard input
    Add {
        #[command(flatten)]
        target: Target,
        /// What they sign in as
        name: String,
        /// What they may do; any role may answer a wait that names them
        #[arg(long, default_value = "viewer", value_parser = role())]
        role: Role,
        /// A group that `approvers` can name; repeat for more
        #[arg(long = "group", value_name = "GROUP")]
        groups: Vec<String>,
    },
    /// List the accounts
    List(Target),
    /// Remove an account, and sign it out
    Remove {
        #[command(flatten)]
        target: Target,
        /// The account
        name: String,
    },
}

fn role() -> impl TypedValueParser<Value = Role> {
    PossibleValuesParser::new(["viewer", "operator", "manager", "admin"])
        .try_map(|role| role.parse::<Role>())
}

pub async fn run(command: Command, as_json: bool) -> Result<Exit> {
    match command {
        Command::Add { target, name, role, groups } => {
            let accounts = target.open_state().await?.accounts();
            let verb = if accounts.users(&local_user()).await?.iter().any(|user| user.name == name)
            {
                "replaced"
            } else {
                "added"
            };
            let password = read_password().map_err(|error| {
                Error::configuration(format!("cannot read the password: {error}"))
            })?;
            accounts
                .save_user(User { name: name.clone(), role, groups }, &password, &local_user())
                .await?;
            output::note(plain(&format!("{verb} {name} as {role}")));
        }
        Command::List(target) => {
            let users = target.open_state().await?.accounts().users(&local_user()).await?;
            match as_json {
                true => output::json(&users),
                false => output::table(
                    ["NAME", "ROLE", "GROUPS"],
                    users
                        .into_iter()
                        .map(|user| [user.name, user.role.to_string(), user.groups.join(", ")]),
                ),
            }
        }
        Command::Remove { target, name } => {
            target.open_state().await?.accounts().remove_user(&name, &local_user()).await?;
            output::note(plain(&format!("removed {name}")));
        }
    }
    Ok(Exit::Succeeded)
}

fn read_password() -> std::io::Result<String> {
    if !stdin().is_terminal() {
        return stdin().lines().next().unwrap_or(Ok(String::new()));
    }
    crate::stderr::flush();
    let terminal = console::Term::stderr();
    terminal.write_str("Password: ")?;
    terminal.read_secure_line()
}
