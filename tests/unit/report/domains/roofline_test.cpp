// The counters and the roofline of kernels, and the roof that binds, from a few round numbers.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <bit>

#include "tests/unit/report/recording.h"
#include "tests/unit/report/shell.h"
#include "tools/report/domains/roofline/cpu_verdict.h"
#include "tools/report/domains/roofline/occupancy.h"
#include "tools/report/util/escape.h"
#if __has_include(<cuda_occupancy.h>)
#include <cuda_occupancy.h>
#endif

namespace hpcprof::report::roofline_test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;

using Values = std::map<std::string, double>;

std::string op(const char* name) {
  return fmt::format("sm__sass_thread_inst_executed_op_{}_pred_on.sum", name);
}
std::string tensor(const char* type) { return fmt::format("sm__ops_path_tensor_src_{}.sum", type); }
std::string peak(const std::string& metric) { return metric + ".peak_sustained"; }

// A launch of 1,000 ns. In a nanosecond the GPU can do 40 double, 80 single, 160 half and 400 dense
// tensor FLOP, and move 400, 100 and 10 bytes at L1, L2 and DRAM.
Values launch(Values values) {
  for (const char* name :
       {"dadd", "dmul", "dfma", "fadd", "fmul", "ffma", "hadd", "hmul", "hfma"}) {
    values.try_emplace(op(name), 0);
  }
  values.insert({{"gpu__time_duration.sum", 1000},
                 {tensor("fp16"), 0},
                 {tensor("fp64"), 0},
                 {"l1tex__t_bytes.sum", 8000},
                 {"lts__t_bytes.sum", 4000},
                 {"dram__bytes.sum", 2000},
                 {"sm__cycles_elapsed.avg.per_second", 2e9},
                 {"l1tex__cycles_elapsed.avg.per_second", 2e9},
                 {"lts__cycles_elapsed.avg.per_second", 1e9},
                 {"dram__cycles_elapsed.avg.per_second", 5e8},
                 {peak(op("dfma")), 10},
                 {peak(op("ffma")), 20},
                 {peak(op("hfma")), 20},
                 {peak(tensor("fp16")), 400},
                 {peak(tensor("fp64")), 50},
                 {peak("l1tex__lsu_writeback_active.sum"), 200.0 / 128},
                 {peak("lts__lts2xbar_cycles_active.sum"), 100.0 / 32},
                 {peak("dram__bytes.sum"), 20}});
  return values;
}

// Launch N is replayed from N * 1,000 ns for 500 ns. A NaN is a metric that gave no number.
Recording replayed(const std::vector<Values>& launches, int32_t rank = 0, bool shared = false) {
  Recording recording = gpu_rank(rank, 2);
  recording.define(format::Device{0, "Test GPU", "uuid", 8000, 2, 9, 0, 64, 32, 228 << 10});
  for (uint32_t id = 1; id <= launches.size(); ++id) {
    recording.define(
        format::Replay{id, kAxpy, kLaunch, 0, 0, id * 1000, id * 1000, id * 1000 + 500, 5, shared},
        format::ReplayShape{id, 4, 1, 1, 256, 1, 1, 64, 0, 0});
    uint32_t metric = 0;
    for (const auto& [name, value] : launches[id - 1]) {
      ++metric;
      recording.define(format::Metric{metric, name, ""},
                       format::MetricValue{id, metric, std::bit_cast<uint64_t>(value)});
    }
  }
  return recording;
}

Recording done(Recording recording) {
  return recording.status(exit_at(9000), format::GpuProgress{9000, true});
}

format::Kernel traced(uint32_t site, uint64_t begin_ns, uint64_t end_ns) {
  return {{begin_ns, end_ns, site}, 4, 1, 1, 256, 1, 1, 64};
}

std::string point(const std::vector<Values>& launches, std::string_view columns) {
  return Report({done(replayed(launches))}).rows("roofline", columns).at(0);
}

TEST(KernelRoofline, CountsEachInstructionsFlop) {
  EXPECT_EQ(point({launch({{op("dadd"), 1},
                           {op("dmul"), 10},
                           {op("dfma"), 100},
                           {op("ffma"), 1000},
                           {op("fadd2"), 10},
                           {op("ffma2"), 100},
                           {op("hmul"), 1},
                           {op("hfma"), 10},
                           {tensor("fp16"), 5000},
                           {tensor("fp16_dst_fp32"), 5000},
                           {tensor("fp64"), 327}})},
                  "flop_fp64,flop_fp32,flop_fp16,flop_tensor,flop,gflops,intensity_l1,intensity_l2,"
                  "intensity_dram"),
            "211,2420,42,5327,8000,8,1,2,4");
}

TEST(KernelRoofline, NamesTheRoofThatTakesLongest) {
  const std::pair<Values, const char*> cases[] = {
      {{{op("dfma"), 1000}}, "dram,0.2"},
      {{{op("dfma"), 10'000}}, "fp64_fma,0.5"},
      {{{op("ffma"), 10'000}}, "fp32_fma,0.25"},
      {{{op("hfma"), 30'000}}, "fp16_fma,0.75"},
      {{{tensor("fp16"), 200'000}}, "tensor,0.5"},
      {{{tensor("fp16"), 100'000}, {tensor("fp64"), 25'000}}, "tensor,0.5"},
      {{{"lts__t_bytes.sum", 50'000}}, "l2,0.5"},
      {{{"l1tex__t_bytes.sum", 300'000}}, "l1,0.75"},
      {{{op("dfma"), 10'000}, {peak(op("dfma")), 0}}, ","},
      {{{"lts__t_bytes.sum", NAN}}, ","}};
  for (const auto& [values, expected] : cases) {
    EXPECT_EQ(point({launch(values)}, "bound,roof_share"), expected) << values.begin()->first;
  }
  EXPECT_THAT(
      Report({done(replayed({launch({{tensor("fp16"), 8}})}))}).rows("ceilings", "name,value"),
      ElementsAre("dram,10", "fp16_fma,160", "fp32_fma,80", "fp64_fma,40", "l1,400", "l2,100",
                  "tensor,400"));
}

TEST(KernelRoofline, AddsLaunchesAndRanksBeforeItDivides) {
  Report report({done(replayed({launch({{op("dadd"), 1000}})})),
                 done(replayed({launch({{op("dadd"), 7000}, {"gpu__time_duration.sum", 3000}})}, 1)
                          .events(format::kNoThread, traced(kAxpy, 5000, 5600)))});
  EXPECT_THAT(report.rows("roofline", "total_ns,all_ns,gflops,intensity_dram,method"),
              ElementsAre("4000,4600,2,2,\"counters, 2 of 3 launches\""));
  report.by_rank = true;
  EXPECT_THAT(report.rows("roofline", "rank,flop"), ElementsAre("1,7000", "0,1000"));
}

TEST(KernelRoofline, WhatWasNotCountedIsNullAndSoIsItsSum) {
  EXPECT_EQ(point({launch({{op("dadd"), 5}}), launch({{op("fmul"), NAN}})},
                  "flop_fp64,flop_fp32,flop,gflops,bound"),
            "5,,,,");
  EXPECT_EQ(point({{{"gpu__time_duration.sum", 10}, {"dram__bytes.sum", 20}}},
                  "flop,bytes_dram,intensity_dram"),
            ",20,");
  EXPECT_THAT(point({{{"dram__bytes.sum", 20}}}, "total_ns,method"), HasSubstr(",not measured: "));
  const Report plain({done(gpu_rank(0, 1))});
  EXPECT_THAT(plain.analyse({"roofline"}).tables[0].unavailable, HasSubstr("--roofline"));
}

TEST(KernelRoofline, ASharedGpuLeavesL2AndDramNull) {
  const Report report({done(replayed({launch({{op("dadd"), 4000}})}, 0, true))});
  EXPECT_THAT(report.rows("roofline", "intensity_l1,bytes_l2,bytes_dram,bound"),
              ElementsAre("0.5,,,"));
  EXPECT_THAT(report.rows("kernel_metrics", "metric,value,unavailable"),
              IsSupersetOf({"dram__bytes.sum,,another process used this GPU",
                            "dram__bytes.sum.peak_sustained,20,", "l1tex__t_bytes.sum,8000,"}));
}

TEST(KernelRoofline, ListsWhatWasRefusedWithItsReason) {
  const Report report({done(replayed({launch({})})
                                .define(format::NotReplayed{kLoop, "it waits for a peer"},
                                        format::NotReplayed{kAxpy, "a request was open"})
                                .events(format::kNoThread, traced(kLoop, 10, 20)))});
  EXPECT_THAT(report.rows("roofline", "location,flop,method"),
              ElementsAre(",0,\"counters, 1 of 1 launch\"",
                          "fluxes:936,,not measured: it waits for a peer"));
  EXPECT_THAT(report.overview(), AllOf(HasSubstr("GPU roofline"), HasSubstr("it waits for a peer"),
                                       Not(HasSubstr("a request was open"))));
}

// Each launch reads one of two groups, in a range that lasts as long as its kernel.
Recording in_groups(int32_t rank, std::initializer_list<std::pair<uint32_t, uint32_t>> launches) {
  Recording recording = gpu_rank(rank, 2);
  recording.define(format::Metric{1, "gpu__time_duration.sum", ""}, format::Metric{2, "sum", ""},
                   format::Metric{3, "left", "", false, 2},
                   format::Metric{4, "right", "", false, 2});
  uint32_t id = 0;
  for (const auto& [measurement, group] : launches) {
    const uint64_t ns = ++id * uint64_t{1000};
    recording
        .define(format::Replay{id, kAxpy, kLaunch, 0, 0, ns, ns, ns + 500, 1, false, measurement,
                               group, 2, 10},
                format::ReplayShape{id, 4, 1, 1, 256, 1, 1, 64, 0, 0, 100},
                format::MetricValue{id, 1, std::bit_cast<uint64_t>(100.0)},
                format::MetricValue{id, 3 + group, std::bit_cast<uint64_t>(1.0 * id)})
        .events(format::kNoThread, traced(kAxpy, ns + 100, ns + 200));
  }
  return done(recording);
}

TEST(KernelMetrics, OnlyWholeMeasurementsCountIfAnyRankHasOne) {
  Report report({in_groups(0, {{1, 0}, {2, 0}, {1, 1}}), in_groups(1, {{1, 0}})});
  EXPECT_THAT(report.rows("kernel_metrics", "metric,value,launches"),
              IsSupersetOf({"left,1,1", "sum,4,1"}));
  EXPECT_THAT(report.rows("kernels", "calls,replayed,total_ns"), ElementsAre("4,0,400"));
  report.by_rank = true;
  EXPECT_THAT(report.rows("kernel_metrics", "rank,metric,value,unavailable"),
              IsSupersetOf({"1,left,1,",
                            "1,sum,,\"only 1 of 2 groups of counters, as too few of its "
                            "launches were measured\""}));
}

TEST(KernelMetrics, ACountIsOfOneLaunchAndARatioIsOfTheSums) {
  const auto values = [](double ns, double bytes, double percent) {
    return Values{{"gpu__time_duration.sum", ns},
                  {"lts__t_bytes.sum", bytes},
                  {"lts__t_sector_hit_rate.pct", percent},
                  {"x.avg.pct_of_peak", percent}};
  };
  const Report report({done(replayed({values(100, 900, 10), values(300, 100, 50)}))});
  EXPECT_THAT(report.rows("kernel_metrics", "metric,value"),
              IsSupersetOf({"gpu__time_duration.sum,200", "lts__t_sector_hit_rate.pct,14",
                            "x.avg.pct_of_peak,40", "theoretical_occupancy,50",
                            "blocks_by_registers,4", "waves,0.5"}));
}

TEST(Replays, CountAsLaunchesButStayOutOfEveryTime) {
  Report report({done(replayed({launch({}), launch({})})
                          .events(1, format::Range{900, 2200, kStep})
                          .events(format::kNoThread, traced(kAxpy, 100, 200),
                                  traced(kAxpy, 2900, 3000), format::ApiCall{50, 60, kLaunch}))});
  EXPECT_THAT(report.rows("kernels", "calls,replayed,total_ns,mean_ns,median_ns"),
              ElementsAre("4,2,200,100,100"));
  EXPECT_THAT(report.rows("cuda_api", "calls,replayed,total_ns"), ElementsAre("3,2,10"));
  EXPECT_THAT(report.rows("ranges", "total_ns"), ElementsAre("600"));
  EXPECT_THAT(report.rows("gpus", "busy_ns,span_ns,active_ns"), ElementsAre("200,8000,1900"));
  EXPECT_THAT(report.notices(), HasSubstr("2 launches were replayed"));
  report.selection.time = {1800, 2600};
  EXPECT_THAT(report.rows("kernels", "calls,replayed,total_ns"), ElementsAre("1,1,"));
}

class RooflineCommand : public testing::Test {
 protected:
  void SetUp() override {
    const std::string stalled = "smsp__warp_issue_stalled_";
    const Values values = launch({{op("dfma"), 10'000},
                                  {"lts__t_sector_hit_rate.pct", 25},
                                  {"sm__throughput.avg.pct_of_peak_sustained_elapsed", 50},
                                  {stalled + "barrier_per_warp_active.pct", 10},
                                  {stalled + "selected_per_warp_active.pct", 20},
                                  {stalled + "long_scoreboard_per_warp_active.pct", 70}});
    scratch_.write(
        "hpcprof-out/a.hpcprof",
        done(replayed({values})
                 .define(format::Site{40, "cuda", "a<b&\"\x01", 0, 0, format::SiteKind::kKernel},
                         format::Replay{9, 40, 0, 0, 0, 7000, 7000, 7100})
                 .events(format::kNoThread, traced(kLoop, 10, 20)))
            .bytes());
  }
  Finished report(const std::string& arguments) const {
    return shell(scratch_, REPORT_PROGRAM " " + arguments);
  }

  const Scratch scratch_;
};

TEST_F(RooflineCommand, AKernelsPageSaysWhatLimitsIt) {
  const std::string page = report("--kernel ' AXPY '").out;
  for (const char* line :
       {"20 GFLOP/s in 1.00 us", "DRAM +2 GB/s, 10 FLOP a byte",
        "roof fp64_fma +50.0% +#{10}\\.{10}", "compute +50.0%",
        "theoretical +50.0% .*limited by registers", "L2 hit rate +25.0%",
        "long_scoreboard +70.0% .*global or local memory\n +barrier +10.0%[^\n]*\n$"}) {
    EXPECT_THAT(page, testing::ContainsRegex(line));
  }
  EXPECT_THAT(report("--kernel fluxes").out, AllOf(HasSubstr("unavailable: record with --set"),
                                                   HasSubstr("limited by registers")));
  const Finished typo = report("--kernel axpi");
  EXPECT_EQ(typo.status, 2);
  EXPECT_THAT(typo.errors, HasSubstr("did you mean 'axpy'?"));
}

TEST_F(RooflineCommand, ThePlotIsWellFormedAndItsPointLiesAtHalfItsRoof) {
  ASSERT_EQ(report("--export roofline -o r.svg").status, 0);
  // Python's XML parser prints the heights of the grid's decades, the roof and the point.
  scratch_.write("read.py", R"~(
import math, re, xml.etree.ElementTree as tree
nodes = list(tree.parse("r.svg").iter())
height = {n.text: float(n.get("y")) for n in nodes if n.get("text-anchor") == "end"}
point, = (n for n in nodes if n.get("class") == "point")
y = float(re.search(r" (\S+)\)", point[-1].get("transform"))[1])
decade = height["10"] - height["100"]
print(point[0].text, round(10 ** ((height["FP64 FMA 40.0 GFLOP/s"] + 5 - y) / decade), 2))
)~");
  EXPECT_THAT(shell(scratch_, "python3 read.py").out,
              AllOf(HasSubstr("axpy<double>"), HasSubstr("the roof fp64_fma 0.5\n")));
  EXPECT_EQ(xml_text("a<b>&\"'\x01\xef\xbf\xbf"), "a&lt;b&gt;&amp;&quot;&#39;\\x01\uFFFD");
  EXPECT_EQ(report("--to 100ns --export roofline -o r.svg").status, 1);
  EXPECT_THAT(read_file(scratch_.path() + "/r.svg"), HasSubstr("axpy"));
}

TEST_F(RooflineCommand, APointWhoseMarksSpanThePlotHasItsLabel) {
  const Values values =
      launch({{op("dfma"), 1e6}, {"l1tex__t_bytes.sum", 5e8}, {"dram__bytes.sum", 2}});
  scratch_.write("hpcprof-out/a.hpcprof", done(replayed({values})).bytes());
  EXPECT_THAT(report("--export roofline -o -").out,
              testing::ContainsRegex("axpy&lt;double&gt;[^<]*</text>"));
}

// 100 ns of a core at 2.5 GHz with vectors of 512 bits, whose roofs are reached by 8,000 FLOP, by
// 20,000 bytes at L1, 10,000 at L2, 5,000 at L3 and 1,000 at DRAM.
struct Loop {
  double flop = 100, l1 = 1000;
  std::optional<double> l2 = 0, l3 = 0, dram = 0;
  uint32_t bits = 512;
  std::optional<CoreCycles> cycles = CoreCycles{};
  double scattered = 0;  // From DRAM.
  std::optional<double> line_use{};

  std::optional<CpuVerdict> verdict() const {
    RooflinePoint one{.total_ns = 100,
                      .flop_fp64 = flop,
                      .flop_fp32 = 0,
                      .bytes_l1 = l1,
                      .bytes_l2 = l2,
                      .bytes_dram = dram,
                      .vector_bits = bits};
    one.roofs = {{"fp64_fma", 80}, {"fp64_scalar", 10}, {"l1", 200},
                 {"l2", 100},      {"l3", 50},          {"dram", 10}};
    one.bytes_l3 = l3;
    one.clock_ghz = 2.5;
    one.cycles = cycles;
    one.line_use = line_use;
    one.flows[2] = LineFlow{.scattered = scattered};
    return cpu_verdict(one);
  }

  // The bound and its cause, the share of the nearest roof, and the most that it could gain.
  std::string text() const {
    const std::optional<CpuVerdict> said = verdict();
    if (!said) return "null";
    return fmt::format("{}{}{} {:.2} {:.2}", said->bound, said->cause.empty() ? "" : ":",
                       said->cause, said->nearest.share, said->max_speedup.value_or(NAN));
  }
};

TEST(CpuVerdict, NamesTheRoofThatTakesLongest) {
  EXPECT_EQ((Loop{.flop = 6400}.text()), "fp64_fma 0.8 1.2");
  EXPECT_EQ((Loop{.flop = 800, .l1 = 100, .bits = 64}.text()), "fp64_scalar 0.8 10");
  EXPECT_EQ((Loop{.l1 = 4800, .bits = 64}.text()), "l1 0.8 4.2");
  EXPECT_EQ((Loop{.l1 = 4000, .l2 = 8000}.text()), "l2 0.8 5");
  EXPECT_EQ((Loop{.l2 = 4000, .l3 = 4000}.text()), "l3 0.8 2.5");
  EXPECT_EQ((Loop{.l2 = 800, .l3 = 800, .dram = 800}.text()), "dram 0.8 6.2");
  EXPECT_EQ((Loop{.l2 = 3500, .l3 = 300, .dram = 300}.text()), "l2 0.35 20") << "levels add up";
  EXPECT_THAT((Loop{.dram = 800, .line_use = 0.125}.verdict()->advice),
              AllOf(HasSubstr("stride of one"), HasSubstr("at most 10 times")));
}

TEST(CpuVerdict, TellsTheKindsOfLatencyApart) {
  EXPECT_EQ((Loop{.cycles = CoreCycles{.chains = 240}}.text()), "latency:chain 0.05 20");
  EXPECT_EQ((Loop{.cycles = CoreCycles{.chains = 90, .divisions = 240}}.text()),
            "latency:divisions 0.05 20");
  EXPECT_EQ((Loop{.dram = 128, .scattered = 128}.text()), "latency:scattered 0.13 20");
  EXPECT_EQ((Loop{.dram = 128}.text()), "latency 0.13 7.8");
  EXPECT_EQ((Loop{.dram = 900, .scattered = 900}.verdict()->bound), "dram");
  EXPECT_EQ((Loop{.cycles = CoreCycles{.instructions = 900}}.verdict()->bound), "instructions");
}

TEST(CpuVerdict, IsNullWhereAnUnknownLevelCouldChangeIt) {
  const std::optional<double> unknown;
  EXPECT_EQ((Loop{.l1 = 750, .l2 = unknown, .l3 = unknown, .dram = unknown}.text()), "null");
  EXPECT_EQ((Loop{.l2 = 800, .l3 = 800, .dram = unknown}.text()), "null");
  EXPECT_EQ((Loop{.l2 = 8000, .l3 = 10, .dram = unknown}.verdict()->bound), "l2");
  EXPECT_EQ((Loop{.flop = 7200, .l2 = unknown, .l3 = unknown, .dram = unknown}.text()),
            "fp64_fma 0.9 nan");
}

TEST(Occupancy, IsWhatCudasOwnCalculatorGives) {
#if __has_include(<cuda_occupancy.h>)
  const format::Device devices[] = {{0, "", "", 0, 80, 7, 0, 64, 32, 96 << 10},
                                    {0, "", "", 0, 108, 8, 0, 64, 32, 164 << 10},
                                    {0, "", "", 0, 128, 8, 9, 48, 24, 100 << 10},
                                    {0, "", "", 0, 132, 9, 0, 64, 32, 228 << 10}};
  for (const format::Device& device : devices) {
    cudaOccDeviceProp properties;
    properties.computeMajor = static_cast<int>(device.capability_major);
    properties.computeMinor = static_cast<int>(device.capability_minor);
    properties.maxThreadsPerBlock = 1024;
    properties.maxThreadsPerMultiprocessor = static_cast<int>(32 * device.max_warps);
    properties.regsPerBlock = properties.regsPerMultiprocessor = 65536;
    properties.warpSize = 32;
    properties.numSms = 1;
    properties.sharedMemPerBlock = 48 << 10;
    properties.sharedMemPerMultiprocessor = device.shared_bytes;
    properties.reservedSharedMemPerBlock = device.capability_major < 8 ? 0 : 1024;
    properties.sharedMemPerBlockOptin = device.shared_bytes - properties.reservedSharedMemPerBlock;
    for (const uint32_t threads : {1, 32, 33, 96, 256, 700, 1024}) {
      for (const uint32_t registers : {8, 32, 33, 64, 100, 255}) {
        for (const uint32_t bytes : {0, 100, 6200, 20'000, 48 << 10}) {
          cudaOccFuncAttributes kernel;
          kernel.maxThreadsPerBlock = 1024;
          kernel.numRegs = static_cast<int>(registers);
          kernel.sharedSizeBytes = bytes;
          const cudaOccDeviceState state;
          cudaOccResult result{};
          ASSERT_EQ(cudaOccMaxActiveBlocksPerMultiprocessor(&result, &properties, &kernel, &state,
                                                            static_cast<int>(threads), 0),
                    CUDA_OCC_SUCCESS);
          EXPECT_EQ(occupancy_of(device, {threads, registers, bytes}).value().blocks,
                    static_cast<uint64_t>(result.activeBlocksPerMultiprocessor))
              << device.capability_major << ' ' << threads << ' ' << registers << ' ' << bytes;
        }
      }
    }
  }
#else
  GTEST_SKIP() << "needs cuda_occupancy.h, from the CUDA toolkit";
#endif
}

}  // namespace
}  // namespace hpcprof::report::roofline_test
