# Tests of hpcprof-report.
