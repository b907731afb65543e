// Steps that are slow or slow down, and what is named as the cause.
#include <gmock/gmock.h>

#include "tests/unit/report/step_program.h"
#include "tools/report/domains/steps/steps.h"
#include "tools/report/pipeline/comparison.h"

namespace hpcprof::report::steps_test {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::vector<std::string> findings_of(const Step& step) {
  std::vector<std::string> found =
      Report({looped(200, step).end()}).rows("findings", "kind,message");
  std::erase_if(found, [](const std::string& row) { return !row.starts_with("slow"); });
  return found;
}

TEST(Steps, ThatSlowDownNameWhatGrows) {
  EXPECT_THAT(findings_of([](Program& p, int i) {
                p.in("update", 9, [&] { p.work("search", 1, 1000 + 40 * i).work("sum", 2, 500); });
                plain(p, i);
              }),
              ElementsAre(AllOf(HasSubstr("slowing_steps"), HasSubstr("as search (app.py"),
                                HasSubstr("from 4.28 ms in the first fifth of the loop to 10.7 ms"),
                                HasSubstr("--base-steps 0-39 --steps 160-199"))));
  // Other work takes more and more of the core, or slows it all at once.
  EXPECT_THAT(findings_of([](Program& p, int i) { plain(p.pause(40 * i), i); }), IsEmpty());
  EXPECT_THAT(findings_of([](Program& p, int i) {
                p.work("force", 10, i < 100 ? 10'000 : 16'000).call("MPI_Allreduce", 11);
              }),
              IsEmpty());
}

// Rank 1 has a function that grows. It lists only the ends of each later fifth, and rank 0 all.
TEST(Steps, ThatSlowDownCountOnlyWhereTheSlowRankListsThem) {
  const auto waiter = [](Program& p, int i) {
    p.work("force", 10, 1000).call("MPI_Allreduce", 11, 1100 + 50 * i);
  };
  const auto grower = [](Program& p, int i) {
    if (i >= 80 && i % 40 >= 5 && i % 40 < 35) return void(p.gap(2100 + 50 * i));
    p.work("force", 10, 1000).work("search", 12, 1000 + 50 * i).call("MPI_Allreduce", 11, 100);
  };
  const Report report(
      {looped(200, waiter, Program(0, 2)).end(), looped(200, grower, Program(1, 2)).end()});
  EXPECT_THAT(
      report.rows("findings", "message"),
      testing::Contains(testing::ContainsRegex(
          R"(as search .* grows from (1\.9|2\.0). ms to (9\.[7-9].|10\.[0-2]) ms a step)")));
}

TEST(Steps, ThatAreSlowNameWhatTheyDo) {
  EXPECT_THAT(findings_of([](Program& p, int i) {
                if (i == 70 || i == 140) {
                  p.in("checkpoint", 9,
                       [&] { p.work("pack", 1, 50'000).work("compress", 2, 50'000); });
                }
                plain(p, i);
              }),
              ElementsAre(AllOf(HasSubstr("slow_steps"),
                                HasSubstr("Steps 70 and 140 took 102 ms each, against 2.00 ms"),
                                HasSubstr("and checkpoint (app.py"))));
  EXPECT_THAT(findings_of([](Program& p, int i) { plain(p.pause(i % 70 == 69 ? 100'000 : 0), i); }),
              IsEmpty());
}

TEST(Steps, OfTwoStretchesAreComparedAtOneLength) {
  Report report({looped(60, [](Program& p, int i) {
                   p.work("search", 9, i < 40 ? 1000 : 9000).work("force", 10, 2000);
                   p.call("MPI_Allreduce", 11, 1000);
                 }).end()});
  ReportContext base = report.context(), next = report.context();
  Progress progress;
  const std::vector<Interval>& spans = find_steps(base, progress).spans;
  base.selection.time = {spans[0].begin_ns, spans[39].end_ns};
  next.selection.time = {spans[40].begin_ns, spans[59].end_ns};
  const Analysis changes = compare(base, next, {}, progress, {{0, 40}, {40, 60}});
  const Table& functions = changes.table("diff_functions");
  std::vector<std::string> rows;
  for (const Row& row : functions.rows) {
    rows.push_back(functions.at(row, "name").text() + " " +
                   std::to_string(functions.at(row, "change_ns").id()));
  }
  EXPECT_THAT(rows, ElementsAre("search 160000000", "force 0"));
}

}  // namespace hpcprof::report::steps_test
