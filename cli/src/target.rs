use broker_client::Target;

// Not a doc comment, which clap would show in place of the command's own.
// The arguments that name a grant. Shell completion knows them by the value name `TARGET`.
#[derive(Debug, clap::Args)]
pub(crate) struct TargetArgs {
    /// A grant's name, or its URL
    pub(crate) target: String,
    /// The account's label, when the URL has several
    #[arg(long, value_name = "LABEL")]
    pub(crate) account: Option<String>,
}

impl From<TargetArgs> for Target {
    fn from(TargetArgs { target, account }: TargetArgs) -> Self {
        Self { target, account }
    }
}

// The same, for commands that work without one.
#[derive(Debug, clap::Args)]
pub(crate) struct OptionalTarget {
    /// A grant's name, or its URL
    pub(crate) target: Option<String>,
    /// The account's label, when the URL has several
    #[arg(long, value_name = "LABEL", requires = "target")]
    pub(crate) account: Option<String>,
}

impl OptionalTarget {
    pub(crate) fn get(self) -> Option<Target> {
        Some(Target { target: self.target?, account: self.account })
    }
}
