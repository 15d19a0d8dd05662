//! A target that is ready for all of a scenario's loads.

use super::server::Server;
use crate::plan::Scenario;

pub struct Connected {
    /// It is made ready only if a stage has no tenants, since its own key and model may be missing otherwise.
    pub server: Server,
    /// The target as each tenant uses it, by the place of its load in the scenario. Like separate clients, tenants
    /// share no connection.
    pub of_tenants: Vec<(usize, Server)>,
}

impl Connected {
    /// `has_died` gives a reason to stop waiting.
    pub async fn when_ready(
        mut server: Server,
        plan: &Scenario,
        mut has_died: impl FnMut() -> Option<String>,
    ) -> Result<Self, String> {
        if plan.loads().any(|load| load.tenant.is_none()) {
            server = server.ready(&mut has_died).await?;
        }
        let mut of_tenants = Vec::new();
        for (load, tenant) in plan.loads().enumerate().filter_map(|(index, load)| Some((index, load.tenant.as_ref()?)))
        {
            let ready = Server::new(&tenant.applied_to(&server.target))?.ready(&mut has_died).await;
            of_tenants.push((load, ready.map_err(|reason| format!("tenant `{}`: {reason}", tenant.name))?));
        }
        Ok(Self { server, of_tenants })
    }

    /// The first of its clients to which the server said what it is.
    pub fn identified(&self) -> Option<&Server> {
        let of_tenants = self.of_tenants.iter().map(|(_, server)| server);
        [&self.server].into_iter().chain(of_tenants).find(|server| !server.identity.is_empty())
    }
}
