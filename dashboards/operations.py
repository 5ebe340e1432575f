"""Is the pipeline keeping up, and is anything failing?"""

from dashboards import queries as q
from dashboards.panels import board, graph

DASHBOARD = board(
    "operations",
    "Operations",
    [
        graph(
            "Throughput",
            "Predictions, by why they got their answer.",
            "ops",
            {"{{reason}}": q.rate("predictions_total", by="reason")},
            stacked=True,
        ),
        graph("Lag", "Events that wait for an agent.", "short", {"events": q.total("lag_events")}),
        graph(
            "Latency",
            "From an event's timestamp to its prediction.",
            "s",
            {
                "{{path}}, median": q.quantile(0.5, "latency_seconds", "path"),
                "{{path}}, p99": q.quantile(0.99, "latency_seconds", "path"),
            },
        ),
        graph(
            "Overload",
            "How far the busiest agent avoids its costly tiers.",
            "percentunit",
            {"overload": q.highest("overload_ratio")},
        ),
        graph(
            "Teacher calls and errors",
            "Every attempt, retries included.",
            "ops",
            {"{{result}}": q.rate("teacher_calls_total", by="result")},
            stacked=True,
        ),
        graph(
            "Teacher queue",
            "Requests waiting or in flight, the calls allowed at once, and 1 while calls are held back after failures.",
            "short",
            {
                "requests": q.total("teacher_queue_requests"),
                "calls at once": q.highest("teacher_concurrency"),
                "held back": q.highest("teacher_paused"),
            },
        ),
        graph(
            "Asking",
            "The share of recent events that go to the teacher, and the limit that sets that pace.",
            "percentunit",
            {
                "{{limit}}": f"{q.series('asking_ratio')} * on (instance) group_right () "
                f"({q.series('binding_limit')} == 1)"
            },
        ),
        graph(
            "Replies without a label",
            "Refused or invalid, by the student's label. A provider's filter can keep one label from being learned.",
            "ops",
            {"{{label}}": q.rate("teacher_answers_total", 'result="none"', by="label")},
        ),
        graph(
            "Teacher call time",
            "Of one attempt.",
            "s",
            {"median": q.quantile(0.5, "teacher_call_seconds"), "p99": q.quantile(0.99, "teacher_call_seconds")},
        ),
        graph(
            "Dead letters and other faults",
            "Dead letters name their cause. Duplicates are predictions for an id that had one.",
            "ops",
            {
                "dead letters": q.rate("dead_letters_total"),
                "tombstones": q.rate("tombstones_total"),
                "skipped by retention": q.rate("skipped_events_total"),
                "student errors": q.rate("student_errors_total"),
                "unusable feedback": q.rate("unusable_feedback_total"),
                "duplicates": f"max(rate({q.series('duplicates_total')}[{q.RECENT}]))",
            },
        ),
        graph(
            "Memory",
            "Resident memory of each process.",
            "bytes",
            {"{{role}} {{instance}}": q.series("process_resident_memory_bytes")},
        ),
        graph(
            "CPU",
            "Cores in use by each role.",
            "short",
            {"{{role}}": q.rate("process_cpu_seconds_total", by="role")},
            stacked=True,
        ),
    ],
)
