//! librdkafka's mock cluster, for tests. It prints its brokers' addresses, and then obeys one command a line:
//! `topic NAME PARTITIONS`, `down`, `up`, or `fail` to have the next fetches and produce requests refused.

use rdkafka::mocking::MockCluster;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

const BROKERS: i32 = 3;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cluster = MockCluster::new(BROKERS)?;
    println!("{}", cluster.bootstrap_servers());
    for line in std::io::stdin().lines() {
        match line?.split_whitespace().collect::<Vec<_>>()[..] {
            ["topic", name, partitions] => cluster.create_topic(name, partitions.parse()?, 1)?,
            ["down"] => (1..=BROKERS).try_for_each(|broker| cluster.broker_down(broker))?,
            ["up"] => (1..=BROKERS).try_for_each(|broker| cluster.broker_up(broker))?,
            ["fail"] => {
                let errors = [
                    RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION,
                    RDKafkaRespErr::RD_KAFKA_RESP_ERR__TRANSPORT,
                ];
                [RDKafkaApiKey::Fetch, RDKafkaApiKey::Produce]
                    .into_iter()
                    .for_each(|request| cluster.request_errors(request, &errors));
            }
            _ => return Err("unknown command".into()),
        }
        println!("ok");
    }
    Ok(())
}
