"""The events of a run's log, and one struct for the payload of each type that the engine writes.

The conversation's structs are in `chat/events.py`. Docstrings here are shown to users, in the
OpenAPI document and in the manual. Type names, field names and their order are stored data.
"""

from highway_engine.core.events.log import NO_TIME as NO_TIME
from highway_engine.core.events.log import LogEvent as LogEvent
from highway_engine.core.events.log import Message as Message
from highway_engine.core.events.log import sent_event as sent_event
from highway_engine.core.events.messages import INBOX_TYPES as INBOX_TYPES
from highway_engine.core.events.messages import SENT_TYPES as SENT_TYPES
from highway_engine.core.events.messages import ApprovalKind as ApprovalKind
from highway_engine.core.events.messages import ApprovalRequested as ApprovalRequested
from highway_engine.core.events.messages import ApprovalResolved as ApprovalResolved
from highway_engine.core.events.messages import ChildEnded as ChildEnded
from highway_engine.core.events.messages import ChildStarted as ChildStarted
from highway_engine.core.events.messages import ClientMessage as ClientMessage
from highway_engine.core.events.messages import SignalReceived as SignalReceived
from highway_engine.core.events.messages import UpdateReceived as UpdateReceived
from highway_engine.core.events.messages import UpdateReplied as UpdateReplied
from highway_engine.core.events.messages import Verdict as Verdict
from highway_engine.core.events.payload import ENGINE_PREFIX as ENGINE_PREFIX
from highway_engine.core.events.payload import P as P
from highway_engine.core.events.payload import Payload as Payload
from highway_engine.core.events.payload import inbox_name as inbox_name
from highway_engine.core.events.payload import read_payload as read_payload
from highway_engine.core.events.runs import FINAL_TYPES as FINAL_TYPES
from highway_engine.core.events.runs import CancelDelivered as CancelDelivered
from highway_engine.core.events.runs import CancelRequested as CancelRequested
from highway_engine.core.events.runs import PatchApplied as PatchApplied
from highway_engine.core.events.runs import RouteChosen as RouteChosen
from highway_engine.core.events.runs import SnapshotTaken as SnapshotTaken
from highway_engine.core.events.runs import StreamReset as StreamReset
from highway_engine.core.events.runs import VariableAppended as VariableAppended
from highway_engine.core.events.runs import VariableSet as VariableSet
from highway_engine.core.events.runs import WorkflowCancelled as WorkflowCancelled
from highway_engine.core.events.runs import WorkflowCompleted as WorkflowCompleted
from highway_engine.core.events.runs import WorkflowFailed as WorkflowFailed
from highway_engine.core.events.runs import WorkflowForked as WorkflowForked
from highway_engine.core.events.runs import WorkflowParked as WorkflowParked
from highway_engine.core.events.runs import WorkflowPaused as WorkflowPaused
from highway_engine.core.events.runs import WorkflowResumed as WorkflowResumed
from highway_engine.core.events.runs import WorkflowStarted as WorkflowStarted
from highway_engine.core.events.runs import WorkflowTerminated as WorkflowTerminated
from highway_engine.core.events.steps import AttemptFailed as AttemptFailed
from highway_engine.core.events.steps import InterruptRequested as InterruptRequested
from highway_engine.core.events.steps import OutcomeDelivered as OutcomeDelivered
from highway_engine.core.events.steps import ResultKept as ResultKept
from highway_engine.core.events.steps import StepCancelled as StepCancelled
from highway_engine.core.events.steps import StepCheckpointed as StepCheckpointed
from highway_engine.core.events.steps import StepCompleted as StepCompleted
from highway_engine.core.events.steps import StepEvent as StepEvent
from highway_engine.core.events.steps import StepQueued as StepQueued
from highway_engine.core.events.steps import StepResolved as StepResolved
from highway_engine.core.events.steps import StepStarted as StepStarted
from highway_engine.core.events.steps import WaitCancelled as WaitCancelled
from highway_engine.core.events.steps import WaitCompleted as WaitCompleted
from highway_engine.core.events.steps import WaitStarted as WaitStarted
