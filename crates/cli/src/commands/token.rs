use crate::output::{self, Exit, plain};
use crate::target::{Target, choose_job};
use ratchetflow::{NewToken, Result, Token, timestamp};
use ratchetflow_server::client_configurations;
use serde_json::{Value, json};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a token. It is printed once, with configurations for MCP clients
    Create(Create),
    /// List the tokens, without their secrets
    List(Target),
    /// Revoke a token, within a second
    Revoke {
        #[command(flatten)]
        target: Target,
        /// Its id, its name, or the token itself
        token: String,
    },
}

#[derive(clap::Args)]
pub struct Create {
    #[command(flatten)]
    target: Target,
    /// A job that it may run; repeat for more
    #[arg(long = "job", value_name = "JOB")]
    jobs: Vec<String>,
    /// What the records call it [default: its jobs' names]
    #[arg(long)]
    name: Option<String>,
    /// The server's address in the printed configurations
    #[arg(
        long,
        env = "RATCHETFLOW_PUBLIC_URL",
        default_value = "http://127.0.0.1:8088",
        value_name = "URL"
    )]
    public_url: url::Url,
}

pub async fn run(command: Command, as_json: bool) -> Result<Exit> {
    match command {
        Command::Create(args) => create(args, as_json).await?,
        Command::List(target) => {
            let tokens = target.open_state().await?.tokens().await?;
            match as_json {
                true => output::json(&tokens.iter().map(described).collect::<Vec<_>>()),
                false => output::table(
                    ["ID", "NAME", "JOBS", "CREATED", "REVOKED"],
                    tokens.into_iter().map(row),
                ),
            }
        }
        Command::Revoke { target, token } => {
            let token = target.open_state().await?.revoke_token(&token).await?;
            output::note(plain(&format!("revoked token {} ({})", token.id, token.name)));
        }
    }
    Ok(Exit::Succeeded)
}

async fn create(
    Create { target, mut jobs, name, public_url }: Create,
    as_json: bool,
) -> Result<()> {
    let engine = target.deploy(target.options()).await?;
    if jobs.is_empty() {
        jobs.push(choose_job(&engine.current().await?.plan, None)?.name.clone());
    }
    let (token, secret) = engine.create_token(NewToken { name, jobs }).await?;
    if as_json {
        let mut shown = described(&token);
        shown["token"] = secret.into();
        output::json(&shown);
        return Ok(());
    }
    output::data(&secret);
    output::note("This token is shown only now.");
    for configuration in client_configurations(public_url.as_str(), &token.jobs[0], &secret) {
        output::note(format!(
            "\n{}, in {}:\n{}",
            configuration.client, configuration.place, configuration.text
        ));
    }
    let published = engine.published_jobs().await?;
    for job in token.jobs.iter().filter(|job| !published.contains(job)) {
        let command = format!("{} --job {}", target.suggest("publish"), output::shell_word(job));
        output::warning(format!("MCP clients are refused until you publish the job: {command}"));
    }
    Ok(())
}

fn described(token: &Token) -> Value {
    json!({
        "id": token.id,
        "name": token.name,
        "jobs": token.jobs,
        "created_at": timestamp(token.created_at),
        "revoked_at": token.revoked_at.map(timestamp),
    })
}

fn row(token: Token) -> [String; 5] {
    let revoked = token.revoked_at.map_or("-".to_owned(), timestamp);
    [token.id, token.name, token.jobs.join(", "), timestamp(token.created_at), revoked]
}
