use crate::output::{self, Exit, plain};
use crate::target::local_user;
use crate::target::{Target, choose_job};
use ratchetflow::{Identity, NewToken, Result, Token, timestamp};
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
    /// How long it is good for [default: until it is revoked]
    #[arg(long, value_name = "TIME", value_parser = ratchetflow_plan::parse_duration)]
    expires_in: Option<std::time::Duration>,
    /// The `tenant_id` of its runs' identity
    #[arg(long, value_name = "ID")]
    tenant: Option<String>,
    /// The `principal_id` of its runs' identity
    #[arg(long, value_name = "ID")]
    principal: Option<String>,
    /// The server's address in the printed configurations
    #[arg(
        long,
        env = "RATCHETFLOW_PUBLIC_URL",
        default_value = ratchetflow::DEFAULT_URL,
        value_name = "URL"
    )]
    public_url: url::Url,
}

pub async fn run(command: Command, as_json: bool) -> Result<Exit> {
    match command {
        Command::Create(args) => create(args, as_json).await?,
        Command::List(target) => {
            let tokens = target.open_state().await?.tokens(&local_user()).await?;
            match as_json {
                true => output::json(&tokens.iter().map(described).collect::<Vec<_>>()),
                false => output::table(
                    ["ID", "NAME", "JOBS", "CREATED", "LAST USED", "EXPIRES", "REVOKED"],
                    tokens.into_iter().map(row),
                ),
            }
        }
        Command::Revoke { target, token } => {
            let token = target.open_state().await?.revoke_token(&token, &local_user()).await?;
            output::note(plain(&format!("revoked token {} ({})", token.id, token.name)));
        }
    }
    Ok(Exit::Succeeded)
}

async fn create(
    Create { target, mut jobs, name, public_url, expires_in, tenant, principal }: Create,
    as_json: bool,
) -> Result<()> {
    let engine = target.deploy(target.options()).await?;
    if jobs.is_empty() {
        jobs.push(choose_job(&engine.current().await?.plan, None)?.name.clone());
    }
    let (token, secret) = engine
        .create_token(
            NewToken {
                name,
                jobs,
                expires_in,
                identity: Identity { tenant_id: tenant, principal_id: principal },
            },
            &local_user(),
        )
        .await?;
    if as_json {
        let mut shown = described(&token);
        shown["clients"] = client_configurations(public_url.as_str(), &token.jobs[0], &secret)
            .map(|configuration| (configuration.client, configuration.text))
            .into_iter()
            .collect();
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
    let published = engine.published_jobs(&local_user()).await?;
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
        "expires_at": token.expires_at.map(timestamp),
        "last_used_at": token.used_at.map(timestamp),
        "identity": {"tenant_id": token.tenant_id, "principal_id": token.principal_id},
    })
}

fn row(token: Token) -> [String; 7] {
    let [used, expires, revoked] = [token.used_at, token.expires_at, token.revoked_at]
        .map(|at| at.map_or("-".to_owned(), timestamp));
    [
        token.id,
        token.name,
        token.jobs.join(", "),
        timestamp(token.created_at),
        used,
        expires,
        revoked,
    ]
}
