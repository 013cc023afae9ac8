//! What the reconcilers of all Plugin resources share.

use crate::{
    oci::{Digest, pull::Puller},
    plugin::registry::Plugins,
};
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, atomic::Ordering},
};
use tokio::sync::watch;
use windlass_core::{
    cache::{
        store::Change,
        subscribers::{Listener, Origin},
        view::View,
    },
    k8s::kind::{Kind, KindName},
};

pub struct Context {
    pub plugins: Arc<Plugins>,
    pub puller: Arc<Puller>,
    pub kind: Arc<Kind>,
    pub view: View,
    pub bell: Arc<Bell>,
    /// The Plugins from the first list that have yet to be offered.
    pub starting: Mutex<BTreeSet<Arc<str>>>,
    /// The component that each Plugin last supplied.
    pub fetched: Mutex<BTreeMap<Arc<str>, Digest>>,
}

impl Context {
    pub fn mark_started(&self, name: &str) {
        let mut starting = self.starting.lock();
        starting.remove(name);
        self.plugins.resources_pending.store(!starting.is_empty(), Ordering::SeqCst);
    }
}

/// Rings when a Plugin or a source ConfigMap changes.
pub struct Bell(pub watch::Sender<()>);

impl Listener for Bell {
    fn changed(&self, _: &KindName, _: &Change, _: Origin) {
        self.0.send_replace(());
    }
}
