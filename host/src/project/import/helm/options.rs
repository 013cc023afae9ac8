//! What an import is told.

use windlass_core::k8s::{key::is_dns_label, kind::KindName};

#[derive(clap::Args)]
pub struct Options {
    /// A folder, a .tgz, an oci:// reference, a URL, or REPOSITORY/NAME as `helm repo add` has it
    #[arg(value_name = "CHART")]
    pub(super) chart: String,
    /// Of the new kind
    #[arg(long, value_name = "GROUP/VERSION", value_parser = api_version)]
    pub(super) api_version: String,
    /// The new kind, whose objects are the releases
    #[arg(long, value_parser = kind)]
    pub(super) kind: String,
    /// The kind's name in URLs, where the regular English plural is wrong
    #[arg(long, value_parser = label)]
    pub(super) plural: Option<String>,
    /// A kind that the chart may render and the scan missed, or another version of one; may be repeated
    #[arg(long = "child", value_name = "APIVERSION/KIND", value_parser = kind_name)]
    pub(super) children: Vec<KindName>,
    /// The same for a kind that it may look up
    #[arg(long = "lookup", value_name = "APIVERSION/KIND", value_parser = kind_name)]
    pub(super) lookups: Vec<KindName>,
    /// A namespace besides its own, or *, where any release may have children and look objects up; may be repeated
    #[arg(long = "allow-namespace", value_name = "NS", value_parser = namespace)]
    pub(super) namespaces: Vec<String>,
    /// A field to set at creation and then leave to others, such as Deployment:/spec/replicas; may be repeated
    #[arg(long = "yield", value_name = "KIND:POINTER", value_parser = yielded)]
    pub(super) yielded: Vec<(String, String)>,
    /// Values with which to try the chart, to find its kinds and CRDs. Releases do not get them; may be repeated
    #[arg(short = 'f', long, value_name = "FILE")]
    pub(super) values: Vec<String>,
    /// The version to pull, or a range [default: the latest]
    #[arg(long, help_heading = PULLING)]
    pub(super) version: Option<String>,
    /// The repository that has the chart named CHART
    #[arg(long, value_name = "URL", help_heading = PULLING)]
    pub(super) repo: Option<String>,
    /// Reach the registry without TLS, as a loopback one may be
    #[arg(long, help_heading = PULLING)]
    pub(super) plain_http: bool,
    /// Certificate authorities in PEM to trust for the registry or repository
    #[arg(long, value_name = "FILE", help_heading = PULLING)]
    pub(super) ca_file: Option<String>,
}

const PULLING: &str = "For a chart that is pulled";

type Parsed<T> = Result<T, &'static str>;

fn label(text: &str) -> Parsed<String> {
    is_dns_label(text).then(|| text.into()).ok_or("use lower-case letters, digits and '-'")
}

fn namespace(text: &str) -> Parsed<String> {
    if text == "*" { Ok(text.into()) } else { label(text) }
}

fn api_version(text: &str) -> Parsed<String> {
    let is_valid = text.split_once('/').is_some_and(|(group, version)| {
        group.contains('.')
            && group.split('.').chain([version]).all(is_dns_label)
            && version.starts_with(|c: char| c.is_ascii_lowercase())
    });
    is_valid.then(|| text.into()).ok_or("give a domain and a version, such as charts.example.com/v1")
}

fn kind(text: &str) -> Parsed<String> {
    // The CRD also names a list, by adding "List".
    let is_valid = text.starts_with(|c: char| c.is_ascii_uppercase())
        && text.chars().all(|c| c.is_ascii_alphanumeric())
        && is_dns_label(&format!("{text}list").to_lowercase());
    is_valid.then(|| text.into()).ok_or("give a capital letter and then letters and digits, such as Redis")
}

fn kind_name(text: &str) -> Parsed<KindName> {
    let named = text.rsplit_once('/').filter(|(_, name)| kind(name).is_ok());
    named
        .map(|(api_version, name)| KindName::new(api_version, name))
        .ok_or("give a kind such as apps/v1/DaemonSet or v1/Pod")
}

fn yielded(text: &str) -> Parsed<(String, String)> {
    let parts = text.split_once(':').filter(|(name, pointer)| kind(name).is_ok() && pointer.starts_with('/'));
    parts
        .map(|(name, pointer)| (name.into(), pointer.into()))
        .ok_or("give a kind and a JSON pointer, such as Deployment:/spec/replicas")
}
