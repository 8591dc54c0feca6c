"""One object for each table or group of tables, each given the others that it needs."""

from collections.abc import Callable

from highway_engine.core.clock import Clock
from highway_engine.core.grants import Grants
from highway_engine.settings.files import FileSettings
from highway_engine.store.coordination.breakers import Breakers
from highway_engine.store.coordination.permits import Permits
from highway_engine.store.coordination.shared_events import SharedEvents
from highway_engine.store.coordination.shares import Shares
from highway_engine.store.coordination.task_claims import TaskClaims
from highway_engine.store.database.notifier import Notifier
from highway_engine.store.database.pool import Database
from highway_engine.store.files.catalog import Files
from highway_engine.store.flow.gates import Gates
from highway_engine.store.flow.reports import FlowReports
from highway_engine.store.log.compaction import Compactor
from highway_engine.store.log.conversations import ConversationReader
from highway_engine.store.log.feed import Feed
from highway_engine.store.log.reader import LogReader
from highway_engine.store.log.step_index import StepIndex
from highway_engine.store.log.writer import LogWriter
from highway_engine.store.runs.activity import ActivityReports
from highway_engine.store.runs.admission import RunAdmission
from highway_engine.store.runs.approvals import Approvals
from highway_engine.store.runs.attention import AttentionLists
from highway_engine.store.runs.children import ChildRuns
from highway_engine.store.runs.control import RunControl
from highway_engine.store.runs.creation import RunCreator
from highway_engine.store.runs.deletion import Deletion
from highway_engine.store.runs.erasure import UserErasure
from highway_engine.store.runs.forks import Forks
from highway_engine.store.runs.lookup import RunLookup
from highway_engine.store.runs.parking import Parking
from highway_engine.store.runs.placement import Placements
from highway_engine.store.runs.queries import Runs
from highway_engine.store.runs.summaries import Summaries
from highway_engine.store.scheduling.claims import Claims
from highway_engine.store.scheduling.firings import Firings
from highway_engine.store.scheduling.schedules import Schedules
from highway_engine.store.search.indexer import Indexer
from highway_engine.store.temporal.outbox import Outbox
from highway_engine.store.temporal.payloads import PayloadStore
from highway_engine.store.temporal.writer import TemporalLogWriter
from highway_engine.store.tenants.definitions import Definitions
from highway_engine.store.tenants.deliveries import Deliveries
from highway_engine.store.tenants.memories import Memories
from highway_engine.store.tenants.secrets import Secrets
from highway_engine.store.tenants.tokens import Tokens
from highway_engine.store.tenants.webhooks import Webhooks
from highway_engine.store.usage.ledger import UsageLedger
from highway_engine.store.usage.limits import UsageLimits
from highway_engine.store.usage.reports import UsageReports


class Tables:
    def __init__(
        self,
        db: Database,
        engine_db: Database,
        notifier: Notifier,
        secret_key: Callable[[], str],
        clock: Clock,
        grants: Grants,
        files: FileSettings,
    ) -> None:
        """Runs advance on `engine_db`, so that slow queries on `db` never delay them."""
        self.clock = clock

        self.events = LogReader(db)
        self.conversations = ConversationReader(db, self.events)
        self.feed = Feed(LogReader(engine_db))
        self.log = LogWriter(engine_db, self.feed, notifier, clock)
        self.compactor = Compactor(db)
        self.steps = StepIndex(db, self.log)

        self.tokens = Tokens(db, notifier, clock)
        self.secrets = Secrets(db, secret_key)
        self.definitions = Definitions(db, grants)
        self.webhooks = Webhooks(db, self.secrets)
        self.deliveries = Deliveries(db)
        self.usage = UsageLedger(db)
        self.usage_reports = UsageReports(db)
        self.limits = UsageLimits(db)
        self.memories = Memories(db)
        self.files = Files(db, files)

        self.runs = Runs(db)
        self.lookup = RunLookup(db, self.runs)
        self.attention = AttentionLists(db, clock)
        self.activity = ActivityReports(db)
        self.indexer = Indexer(db, self.events)
        self.summaries = Summaries(db, self.indexer)
        self.creator = RunCreator(engine_db, notifier, clock)
        forks = Forks(db, self.events, self.creator, clock)
        self.admission = RunAdmission(
            self.runs, self.definitions, self.creator, forks, self.limits, Placements(db)
        )
        self.approvals = Approvals(db, self.log, clock)
        self.control = RunControl(self.log, self.runs, self.events, self.approvals)
        self.children = ChildRuns(db, self.runs, self.control)
        self.parking = Parking(db, self.log)
        self.deletion = Deletion(db, self.files, clock)
        self.erasure = UserErasure(db, self.tokens, self.control, self.deletion, self.files)

        self.claims = Claims(engine_db)
        self.gates = Gates(engine_db, self.control, notifier, clock)
        self.flow = FlowReports(db, self.claims)
        self.schedules = Schedules(db, self.admission, clock)
        self.firings = Firings(db)

        self.shared_events = SharedEvents(db, self.control, clock)
        self.task_claims = TaskClaims(db)
        self.breakers = Breakers(db)
        self.shares = Shares(engine_db, notifier)
        self.permits = Permits(engine_db, notifier, clock)

        self.outbox = Outbox(engine_db)
        self.temporal_log = TemporalLogWriter(engine_db, self.log, LogReader(engine_db))
        self.payloads = PayloadStore(db)
