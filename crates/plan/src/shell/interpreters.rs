//! Programs that read an argument, or their input, as code. Quoting protects only the outer shell.

use super::Unsafe;
use super::positions::{has_marker, refuse};

const SHELLS: &[&str] = &["sh", "bash", "dash", "ash", "ksh", "zsh", "su"];
/// They hand all their arguments to a shell.
const EVALUATORS: &[&str] = &["eval", "trap", "alias", "let", "ssh", "watch"];
/// They run the command that follows.
const WRAPPERS: &[&str] = &[
    "command", "exec", "env", "nice", "nohup", "time", "timeout", "xargs", "sudo", "find", "flock",
    "setsid", "stdbuf", "busybox", "docker", "podman", "kubectl", "uv", "npx",
];

struct Interpreter {
    names: &'static [&'static str],
    /// Short flags, alone or ending a cluster, and long ones, whose operand is a program.
    program_flags: (&'static str, &'static [&'static str]),
    /// Whether, with no such flag, its first operand is the program rather than its file.
    takes_bare_program: bool,
    /// Other flags with operands, and how many.
    operands: &'static [(&'static str, usize)],
    instead: &'static str,
}

const INTERPRETERS: &[Interpreter] = &[
    Interpreter {
        names: &["jq", "gojq", "yq"],
        program_flags: ("", &[]),
        takes_bare_program: true,
        operands: &[
            ("--arg", 2),
            ("--argjson", 2),
            ("--slurpfile", 2),
            ("--rawfile", 2),
            ("--indent", 1),
            ("-L", 1),
        ],
        instead: "write jq --arg x {{ .x }} '… $x …'",
    },
    Interpreter {
        names: &["awk", "gawk", "mawk", "nawk"],
        program_flags: ("e", &["--source"]),
        takes_bare_program: true,
        operands: &[("-v", 1), ("-F", 1)],
        instead: "write X={{ .x }} awk '… ENVIRON[\"X\"] …'",
    },
    Interpreter {
        names: &["sed", "gsed"],
        program_flags: ("e", &["--expression"]),
        takes_bare_program: true,
        operands: &[("-l", 1)],
        instead: "sed has no safe way; write X={{ .x }} awk '… ENVIRON[\"X\"] …'",
    },
    Interpreter {
        names: &["python", "pypy"],
        program_flags: ("c", &[]),
        takes_bare_program: false,
        operands: &[("-W", 1), ("-X", 1)],
        instead: "write python -c '… sys.argv[1] …' {{ .x }}",
    },
    Interpreter {
        names: &["node", "nodejs"],
        program_flags: ("ep", &["--eval", "--print"]),
        takes_bare_program: false,
        operands: &[("-r", 1), ("--require", 1)],
        instead: "write X={{ .x }} node -e '… process.env.X …'",
    },
    Interpreter {
        names: &["perl", "ruby"],
        program_flags: ("eE", &[]),
        takes_bare_program: false,
        operands: &[("-I", 1)],
        instead: "write X={{ .x }} perl -e '… $ENV{X} …'",
    },
];

const SHELL: Interpreter = Interpreter {
    names: SHELLS,
    program_flags: ("c", &[]),
    takes_bare_program: false,
    operands: &[("-o", 1), ("-eo", 1), ("-euo", 1)],
    instead: "write sh -c '… \"$1\" …' sh {{ .x }}",
};

/// `words` are one command as written. `is_foreign` tells a word with any value but the
/// author's own `source`.
pub(super) fn check(
    words: &[&str],
    is_fed: bool,
    is_foreign: &dyn Fn(&str) -> bool,
) -> Result<(), Unsafe> {
    let Some(first) = words.first() else { return Ok(()) };
    if has_marker(first) {
        return refuse("a value cannot be the name of a command", "choose the command with `case`");
    }
    let is_wrapped = WRAPPERS.contains(&program_name(first).as_str());
    if matches!(*first, "exec" | "command" | "nohup")
        && words.get(1).is_some_and(|next| has_marker(next))
    {
        return check(&words[1..], is_fed, is_foreign);
    }
    for (position, word) in words.iter().enumerate().take(if is_wrapped { words.len() } else { 1 })
    {
        let name = program_name(word);
        let arguments = &words[position + 1..];
        let name = name.as_str();
        if EVALUATORS.contains(&name)
            && arguments
                .iter()
                .any(|word| if name == "ssh" { is_foreign(word) } else { has_marker(word) })
        {
            return refuse(
                &format!("`{name}` would run a value as code"),
                "pass it on standard input, or in a variable",
            );
        }
        let Some(interpreter) =
            INTERPRETERS.iter().chain([&SHELL]).find(|known| known.names.contains(&name))
        else {
            continue;
        };
        let (programs, reads_input) = interpreter.programs(arguments);
        let is_code =
            |word: &&str| if SHELLS.contains(&name) { has_marker(word) } else { is_foreign(word) };
        if programs.iter().any(is_code) || reads_input && is_fed && !is_wrapped {
            return refuse(
                &format!("a value inside the program of `{name}` would run as code"),
                interpreter.instead,
            );
        }
    }
    Ok(())
}

/// `python` for `"/usr/bin/python3.12"`.
fn program_name(word: &str) -> String {
    let file = unquoted(word).rsplit('/').next().unwrap_or_default().to_owned();
    file.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.').to_owned()
}

fn unquoted(word: &str) -> String {
    word.replace(['"', '\'', '\\'], "")
}

impl Interpreter {
    /// The arguments that are program text, and whether the program comes from standard input.
    fn programs<'w>(&self, arguments: &[&'w str]) -> (Vec<&'w str>, bool) {
        let (letters, long_flags) = self.program_flags;
        let mut programs = Vec::new();
        let mut rest = arguments.iter().copied();
        let mut program_is_next = false;
        let mut has_file = false;
        while let Some(word) = rest.next() {
            let flag = unquoted(word);
            if let Some((_, count)) = self.operands.iter().find(|(name, _)| *name == flag) {
                rest.nth(count - 1);
            } else if let Some(long) = long_flags.iter().find(|long| flag.starts_with(**long)) {
                if flag == *long { program_is_next = true } else { programs.push(word) }
            } else if flag.starts_with('-') && flag != "-" {
                let cluster = flag
                    .strip_prefix('-')
                    .filter(|cluster| !cluster.starts_with(['-', 'F', 'v']) || cluster.len() < 4);
                has_file |= matches!(flag.as_str(), "-f" | "--file" | "--from-file" | "-m");
                // A program may be joined to its flag, as in `-e'…'`.
                match cluster.filter(|cluster| cluster.contains(|letter| letters.contains(letter)))
                {
                    Some(cluster)
                        if cluster.chars().all(|c| c.is_ascii_alphanumeric())
                            && !has_marker(word) =>
                    {
                        program_is_next = true
                    }
                    Some(_) => programs.push(word),
                    None => {
                        let is_program =
                            self.takes_bare_program && cluster.is_some() && flag.contains(' ');
                        programs.extend(is_program.then_some(word));
                    }
                }
            } else if std::mem::take(&mut program_is_next)
                || self.takes_bare_program && programs.is_empty() && !has_file
            {
                programs.push(word);
            } else if !self.takes_bare_program && programs.is_empty() {
                // What follows the script's file is the script's own.
                return (programs, flag == "-" && !has_file);
            }
        }
        let reads_input = programs.is_empty() && !has_file && !self.takes_bare_program;
        (programs, reads_input)
    }
}
