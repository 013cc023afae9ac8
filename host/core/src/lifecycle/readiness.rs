//! Whether a host is ready. It is not while another could do better, and one bad plugin alone is no such reason.

/// What a host knows of itself. Each text is a cause, in words for the operator.
#[derive(Default)]
pub struct Vitals {
    pub is_stopping: bool,
    /// The API server refuses its credentials.
    pub unauthorized: Option<String>,
    /// It is a replica that has not joined the others, or cannot renew its lease.
    pub lacks_lease: bool,
    /// A plugin that this host cannot run, through no fault of the plugin's.
    pub shortfall: Option<String>,
    /// A source is unread, a plugin is compiling or a watch has not been listed.
    pub is_loading: bool,
}

#[derive(Default)]
pub struct Readiness {
    /// From then on, plugins that come and go leave it ready.
    has_loaded: bool,
}

impl Readiness {
    /// The error is why it is not ready.
    pub fn judge(&mut self, vitals: Vitals) -> Result<(), String> {
        let fault = vitals.unauthorized.or(vitals.shortfall);
        self.has_loaded = fault.is_none() && (self.has_loaded || !(vitals.is_loading || vitals.lacks_lease));
        match fault {
            _ if vitals.is_stopping => Err("stopping".into()),
            Some(fault) => Err(fault),
            None if vitals.lacks_lease => Err("this replica has no lease".into()),
            None if self.has_loaded => Ok(()),
            None => Err("loading".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loading() -> Vitals {
        Vitals { is_loading: true, ..Vitals::default() }
    }

    #[test]
    fn only_the_first_plugins_are_waited_for() {
        let mut readiness = Readiness::default();
        assert_eq!(readiness.judge(loading()).unwrap_err(), "loading");
        readiness.judge(Vitals::default()).unwrap();
        readiness.judge(loading()).unwrap();
        readiness.judge(Vitals { lacks_lease: true, ..Vitals::default() }).unwrap_err();
        readiness.judge(Vitals { is_stopping: true, ..Vitals::default() }).unwrap_err();
    }

    #[test]
    fn after_a_fault_the_plugins_are_waited_for_again() {
        let mut readiness = Readiness::default();
        readiness.judge(Vitals::default()).unwrap();
        assert_eq!(readiness.judge(Vitals { shortfall: Some("full".into()), ..loading() }).unwrap_err(), "full");
        assert_eq!(readiness.judge(loading()).unwrap_err(), "loading");
        readiness.judge(Vitals::default()).unwrap();
    }
}
