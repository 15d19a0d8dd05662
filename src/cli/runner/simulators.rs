//! Starts the servers of a scenario's simulated targets.

use std::io;
use std::net::Ipv4Addr;

use crate::plan::{Address, Scenario};
use crate::sim;

/// The plan with a fresh server behind each simulated target. They stop when they are dropped.
pub fn with_simulators(plan: &Scenario) -> io::Result<(Scenario, Vec<sim::Server>)> {
    let (mut plan, mut servers) = (plan.clone(), Vec::new());
    for target in &mut plan.targets {
        let Some(settings) = &target.simulator else { continue };
        let models: Vec<_> = target.models.keys().cloned().collect();
        let server = sim::Server::start(settings, &models, (Ipv4Addr::LOCALHOST, 0).into())?;
        target.url = Some(Address::new(format!("http://{}", server.address()).parse().map_err(io::Error::other)?));
        servers.push(server);
    }
    Ok((plan, servers))
}
