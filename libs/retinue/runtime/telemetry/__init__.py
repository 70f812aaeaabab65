"""The OpenTelemetry side of traces and metrics. It is loaded only by a process that reports somewhere."""
