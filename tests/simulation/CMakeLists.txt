riomaster_executable(simulation SOURCES simulation.cc
  LIBRARIES riomaster::cli riomaster::core riomaster::loader)
add_test(NAME simulation COMMAND simulation --seeds ${RIOMASTER_SEEDS})

if(RIOMASTER_SANITIZE)
  return()
endif()

# The same simulation on code in which PLANTED_BUG turns on one RIO_PLANTED_BUG.
set(root ${PROJECT_SOURCE_DIR})
file(GLOB_RECURSE planted_sources CONFIGURE_DEPENDS
  ${root}/master/core/*.cc ${root}/order/*.cc ${root}/loader/schedule/*.cc)
get_target_property(core_libraries riomaster_core LINK_LIBRARIES)
riomaster_executable(planted_simulation SOURCES simulation.cc ${planted_sources}
  LIBRARIES riomaster::cli absl::strings ${core_libraries})
target_compile_definitions(planted_simulation PRIVATE RIOMASTER_PLANT_BUGS)
target_compile_options(planted_simulation PRIVATE -O0)
set_target_properties(planted_simulation PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

function(expect_caught bug promise)
  add_test(NAME simulation_catches_${bug} COMMAND planted_simulation ${ARGN})
  set_tests_properties(simulation_catches_${bug} PROPERTIES
    ENVIRONMENT PLANTED_BUG=${bug} PASS_REGULAR_EXPRESSION "breaks: ${promise}")
endfunction()

expect_caught(early_reply "no reply leaves before")
expect_caught(progress_not_logged "replay equals")
expect_caught(progress_not_in_snapshot "records are given up only")
expect_caught(preemption_counts "records are given up only")
expect_caught(restore_rewinds_twice "(the ledger|a pass ends only|only an owner)")
expect_caught(leases_never_expire "the job ends once")
expect_caught(report_ignores_owner "a loader's report undoes")
expect_caught(load_forgets_a_cut "(a loader draws a record once|a checkpoint holds|the ledger)")
expect_caught(resize_keeps_position "(a loader draws a record once|a checkpoint holds|the ledger)")
expect_caught(damage_counts_ahead "(the ledger|a checkpoint holds|a state of an earlier step)")
expect_caught(turn_forgets_what_it_owes "(each pass of a source|a mix counts what)" --only mixes)
expect_caught(mix_reopens_a_pass "a pass keeps its files" --only mixes)
expect_caught(outages_count "no good record is skipped" --only bad_records)
