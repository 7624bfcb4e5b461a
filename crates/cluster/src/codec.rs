//! Ballista's codec, with the engine's steps and functions added.

use std::fmt;
use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use evenkeel_engine::service::Wire;

/// Starts one of our steps. No Protocol Buffers message starts so.
const OURS: u8 = 0;

pub struct Codec {
    wire: Arc<Wire>,
    ballista: BallistaPhysicalExtensionCodec,
}

impl Codec {
    pub fn new(wire: Arc<Wire>) -> Self {
        Self { wire, ballista: Default::default() }
    }
}

impl fmt::Debug for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("evenkeel's codec")
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match bytes.split_first() {
            Some((&OURS, step)) => Ok(self.wire.decode_step(step, inputs)?),
            _ => self.ballista.try_decode(bytes, inputs, context, converter),
        }
    }

    fn try_encode(
        &self,
        step: Arc<dyn ExecutionPlan>,
        out: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(bytes) = self.wire.encode_step(&step)? else { return self.ballista.try_encode(step, out, converter) };
        out.push(OURS);
        out.extend(bytes);
        Ok(())
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        Ok(self.wire.decode_scalar(name, bytes)?)
    }

    fn try_encode_udf(&self, function: &ScalarUDF, out: &mut Vec<u8>) -> Result<()> {
        Ok(self.wire.encode_scalar(function).map(|bytes| out.extend(bytes))?)
    }

    fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        Ok(self.wire.decode_aggregate(name, bytes)?)
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, out: &mut Vec<u8>) -> Result<()> {
        Ok(self.wire.encode_aggregate(function).map(|bytes| out.extend(bytes))?)
    }

    fn try_decode_udwf(&self, name: &str, bytes: &[u8]) -> Result<Arc<WindowUDF>> {
        Ok(self.wire.decode_window(name, bytes)?)
    }

    fn try_encode_udwf(&self, function: &WindowUDF, out: &mut Vec<u8>) -> Result<()> {
        Ok(self.wire.encode_window(function).map(|bytes| out.extend(bytes))?)
    }
}
