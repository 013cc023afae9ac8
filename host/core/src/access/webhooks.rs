//! What a webhook must be granted.

use super::{controller::ResolvedController, grants::rule};
use crate::spec::{
    document::Grants,
    webhooks::{Export, WebhookSpec},
};

impl ResolvedController {
    /// For the controller that [`reader_for`](crate::spec::manifest::Manifest::reader_for) gives.
    pub fn find_missing_for(&self, webhook: &WebhookSpec, missing: &mut Grants) {
        self.find_missing(missing);
        self.lacks_for(webhook).into_iter().for_each(|rule| missing.add(rule));
    }

    /// Whether it may be shown this kind's writes.
    pub fn may_hook(&self, webhook: &WebhookSpec) -> bool {
        self.lacks_for(webhook).is_none()
    }

    fn lacks_for(&self, webhook: &WebhookSpec) -> Option<crate::spec::document::Rule> {
        let verbs: Vec<_> = Export::ALL.into_iter().filter(|export| webhook.has(*export)).map(Export::name).collect();
        self.access.grants.lacks(rule(&self.parent, None, &verbs)).filter(|_| !self.defined(&self.parent.name))
    }
}
