//! Contract 1.x. No other file sees its generated bindings.

use super::state::State;
use bindings::windlass::{
    plugin1_0_0::{cluster, log, model},
    plugin1_1_0::{certificates, discovery, packed},
};
use wasmtime::{
    Result, Store,
    component::{Component, ComponentExportIndex, HasSelf, Linker},
};
use windlass_core::spec::{
    contract::{self, Ask},
    transcript::LogLevel,
    webhooks::Export,
};

mod bindings {
    wasmtime::component::bindgen!({
        path: "wit/1.1.0",
        world: "windlass:plugin/plugin@1.1.0",
        imports: {
            "windlass:plugin/cluster": async | trappable,
            "windlass:plugin/discovery": async | trappable,
            "windlass:plugin/packed": trappable,
        },
        exports: { default: async },
    });
}

pub const FIRST_VERSION: &str = "1.0.0";
pub const VERSION: &str = "1.1.0";
pub const EXPORT_PREFIX: &str = "windlass:plugin/reconciler@1.";
const WEBHOOKS: &str = "windlass:plugin/webhooks@1.1.0";

pub fn add_to_linker(linker: &mut Linker<State>) -> Result<()> {
    bindings::Plugin::add_to_linker::<_, HasSelf<_>>(linker, |state| state)
}

pub struct Linked {
    plugin: bindings::PluginPre<State>,
    /// In the order of [`Export::ALL`], if it has the interface.
    webhooks: Option<Vec<ComponentExportIndex>>,
    /// The version that it needs.
    pub contract: &'static str,
}

impl Linked {
    pub fn new(linker: &Linker<State>, component: &Component) -> Result<Self> {
        let is_new = |name: &str| name.starts_with("windlass:plugin/") && name.ends_with(VERSION);
        let needs_new = component.component_type().imports(linker.engine()).any(|(name, _)| is_new(name));
        let plugin = bindings::PluginPre::new(linker.instantiate_pre(component)?)?;
        let webhooks = component.get_export_index(None, WEBHOOKS).and_then(|interface| {
            Export::ALL.iter().map(|export| component.get_export_index(Some(&interface), export.name())).collect()
        });
        Ok(Self { plugin, webhooks, contract: if needs_new { VERSION } else { FIRST_VERSION } })
    }

    pub fn engine(&self) -> &wasmtime::Engine {
        self.plugin.engine()
    }

    pub fn exports_webhooks(&self) -> bool {
        self.webhooks.is_some()
    }

    pub async fn webhook(
        &self,
        mut store: Store<State>,
        export: Export,
        request: &str,
    ) -> Result<Result<String, contract::Problem>> {
        let Some(functions) = &self.webhooks else {
            return Ok(Err(contract::Problem::new("NoWebhook", format!("the component does not export {WEBHOOKS}"))));
        };
        let instance = self.plugin.instance_pre().instantiate_async(&mut store).await?;
        let function =
            instance.get_typed_func::<_, (Result<String, model::Problem>,)>(&mut store, functions[export as usize])?;
        Ok(function.call_async(&mut store, (request,)).await?.0.map_err(Into::into))
    }

    pub async fn describe(
        &self,
        mut store: Store<State>,
        config: &String,
    ) -> Result<Result<String, contract::Problem>> {
        let plugin = self.plugin.instantiate_async(&mut store).await?;
        Ok(plugin.windlass_plugin1_0_0_reconciler().call_describe(&mut store, config).await?.map_err(Into::into))
    }

    pub async fn reconcile(&self, mut store: Store<State>, request: contract::Request) -> Result<contract::Response> {
        let plugin = self.plugin.instantiate_async(&mut store).await?;
        Ok(plugin.windlass_plugin1_0_0_reconciler().call_reconcile(&mut store, &request.into()).await?.into())
    }
}

impl model::Host for State {}

impl cluster::Host for State {
    async fn children(&mut self, api_version: String, kind: String) -> Result<Result<Vec<String>, model::Problem>> {
        Ok(self.ask(Ask::Children { api_version, kind }).await?.map_err(Into::into))
    }

    async fn read(&mut self, query: String) -> Result<Result<Vec<String>, model::Problem>> {
        Ok(self.ask(Ask::Read { query }).await?.map_err(Into::into))
    }

    async fn rejected_writes(&mut self) -> Result<Vec<String>> {
        Ok(self.ask(Ask::RejectedWrites).await?.unwrap_or_default())
    }
}

impl discovery::Host for State {
    async fn server_version(&mut self) -> Result<Result<String, model::Problem>> {
        Ok(self.ask(Ask::ServerVersion).await?.map(|documents| documents.concat()).map_err(Into::into))
    }

    async fn kinds(&mut self, api_version: String) -> Result<Result<Vec<String>, model::Problem>> {
        Ok(self.ask(Ask::Kinds { api_version }).await?.map_err(Into::into))
    }
}

impl packed::Host for State {
    fn paths(&mut self) -> Result<Vec<String>> {
        self.packed_paths()
    }

    fn read(&mut self, path: String) -> Result<Option<Vec<u8>>> {
        self.packed_file(&path)
    }
}

impl certificates::Host for State {
    fn renew(&mut self, request: String) -> Result<String, model::Problem> {
        self.renew_certificate(&request).map_err(Into::into)
    }
}

impl log::Host for State {
    fn emit(&mut self, level: log::Level, message: String) {
        let level = match level {
            log::Level::Debug => LogLevel::Debug,
            log::Level::Info => LogLevel::Info,
            log::Level::Warn => LogLevel::Warn,
            log::Level::Error => LogLevel::Error,
        };
        self.journal.log(level, &message);
    }
}

impl From<contract::Problem> for model::Problem {
    fn from(contract::Problem { reason, message }: contract::Problem) -> Self {
        Self { reason, message }
    }
}

impl From<model::Problem> for contract::Problem {
    fn from(model::Problem { reason, message }: model::Problem) -> Self {
        Self { reason, message }
    }
}

impl From<contract::Request> for model::Request {
    fn from(request: contract::Request) -> Self {
        Self {
            controller: request.controller,
            phase: match request.phase {
                contract::Phase::Active => model::Phase::Active,
                contract::Phase::Deleting => model::Phase::Deleting,
                contract::Phase::Detached => model::Phase::Detached,
                contract::Phase::Uninstalling => model::Phase::Uninstalling,
            },
            parent: String::from(&*request.parent),
            config: String::from(&*request.config),
            now_ms: request.now_ms,
        }
    }
}

impl From<model::Response> for contract::Response {
    fn from(response: model::Response) -> Self {
        let event = |model::Event { warning, reason, message }| contract::Event { warning, reason, message };
        Self {
            outcome: match response.outcome {
                model::Outcome::Done => contract::Outcome::Done,
                model::Outcome::Waiting(problem) => contract::Outcome::Waiting(problem.into()),
                model::Outcome::Retry(problem) => contract::Outcome::Retry(problem.into()),
                model::Outcome::Stalled(problem) => contract::Outcome::Stalled(problem.into()),
            },
            children: response.children.map(|children| children.into_iter().map(Into::into).collect()),
            status: response.status,
            writes: response.writes.into_iter().map(Into::into).collect(),
            events: response.events.into_iter().map(event).collect(),
            requeue_after_ms: response.requeue_after_ms,
            options: response.options,
        }
    }
}

impl From<model::Child> for contract::Child {
    fn from(model::Child { object, update, wave, retain, yielded, options }: model::Child) -> Self {
        let update = match update {
            model::Update::Apply => contract::Update::Apply,
            model::Update::Recreate => contract::Update::Recreate,
            model::Update::CreateOnly => contract::Update::CreateOnly,
            model::Update::Merge => contract::Update::Merge,
            model::Update::Keep => contract::Update::Keep,
        };
        Self { object, update, wave, retain, yielded, options }
    }
}

impl From<model::ObjectWrite> for contract::ObjectWrite {
    fn from(model::ObjectWrite { target, verb, subresource, body }: model::ObjectWrite) -> Self {
        let verb = match verb {
            model::Verb::Apply => contract::Verb::Apply,
            model::Verb::Merge => contract::Verb::Merge,
            model::Verb::Create => contract::Verb::Create,
            model::Verb::Delete => contract::Verb::Delete,
        };
        Self { target, verb, subresource, body }
    }
}
