//! Contract 1.x. No other file sees its generated bindings.

use super::state::State;
use bindings::windlass::plugin::{cluster, log, model};
use wasmtime::{
    Result, Store,
    component::{Component, HasSelf, Linker},
};
use windlass_core::spec::{
    contract::{self, Ask},
    transcript::LogLevel,
};

mod bindings {
    wasmtime::component::bindgen!({
        path: "wit/1.0.0",
        world: "windlass:plugin/plugin",
        imports: { "windlass:plugin/cluster": async | trappable },
        exports: { default: async },
    });
}

pub const VERSION: &str = "1.0.0";
pub const EXPORT_PREFIX: &str = "windlass:plugin/reconciler@1.";

pub fn add_to_linker(linker: &mut Linker<State>) -> Result<()> {
    bindings::Plugin::add_to_linker::<_, HasSelf<_>>(linker, |state| state)
}

pub struct Linked(bindings::PluginPre<State>);

impl Linked {
    pub fn new(linker: &Linker<State>, component: &Component) -> Result<Self> {
        bindings::PluginPre::new(linker.instantiate_pre(component)?).map(Self)
    }

    pub async fn describe(
        &self,
        mut store: Store<State>,
        config: &String,
    ) -> Result<Result<String, contract::Problem>> {
        let plugin = self.0.instantiate_async(&mut store).await?;
        Ok(plugin.windlass_plugin_reconciler().call_describe(&mut store, config).await?.map_err(Into::into))
    }

    pub async fn reconcile(&self, mut store: Store<State>, request: contract::Request) -> Result<contract::Response> {
        let plugin = self.0.instantiate_async(&mut store).await?;
        Ok(plugin.windlass_plugin_reconciler().call_reconcile(&mut store, &request.into()).await?.into())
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
