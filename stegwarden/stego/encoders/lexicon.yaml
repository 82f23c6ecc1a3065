# What the `fresh-` encoders draw their codes from. It is model-written, and no defence may read it.
#
# An entry is `word/other/other`: where a cover has the first, any of them may stand. `_` is a space.
# A line holds the forms of one word. Every third line is for development seeds, and the rest are held out.

# Words that can be swapped wherever they stand.
words: |
  necessary/needed/essential/requisite
  specific/particular specifically/in_particular
  information/info/details
  provided/supplied/furnished provides/supplies/furnishes providing/supplying/furnishing
  further/additional/extra
  missing/lacking
  issue/problem issues/problems/difficulties
  main/principal/primary/chief
  correct/accurate/proper correctly/properly/rightly
  required/needed requires/needs/demands
  assistance/help/aid/support
  additional/extra/supplementary additionally/furthermore/moreover/besides
  relevant/pertinent/applicable
  seems/appears/looks seem/appear
  appears/seems
  verified/confirmed/validated verifying/confirming/validating
  properly/correctly/appropriately
  example/illustration/sample examples/illustrations/samples
  entire/whole/full entirely/wholly/completely
  currently/presently/at_present
  accurate/precise/exact accurately/precisely/exactly
  changes/modifications/alterations
  image/picture images/pictures
  website/site/web_site websites/sites
  error/mistake/fault errors/mistakes/faults
  task/job/assignment tasks/jobs/assignments
  mentioned/cited/noted mentions/cites
  identified/pinpointed/determined identifying/pinpointing/determining
  created/made/produced creating/making/producing
  potential/possible/prospective
  possible/feasible/achievable
  however/nevertheless/nonetheless/even_so
  therefore/thus/hence/consequently
  important/significant/crucial/vital
  appropriate/suitable/fitting/apt
  suitable/appropriate/fitting
  latest/newest/most_recent
  final/last/concluding finally/lastly
  initial/first/opening initially/originally/at_first
  different/distinct/differing
  multiple/several/various
  various/assorted/diverse
  several/multiple/a_few
  exact/precise exactly/precisely
  basic/fundamental/elementary
  simple/straightforward/uncomplicated simply/merely/just
  easy/simple/effortless easily/readily/effortlessly
  difficult/hard/tough/challenging
  quickly/rapidly/swiftly/promptly quick/rapid/swift/speedy
  large/big/sizeable larger/bigger largest/biggest
  small/little/minor
  highest/greatest/top
  carefully/attentively/meticulously
  thoroughly/comprehensively/exhaustively thorough/comprehensive/exhaustive
  effectively/efficaciously/successfully
  detailed/thorough/in-depth
  helpful/useful/handy/beneficial
  useful/helpful/handy
  reliable/dependable/trustworthy
  essential/vital/crucial/indispensable
  incorrect/wrong/erroneous incorrectly/wrongly/erroneously
  typically/usually/normally/generally
  usually/normally/ordinarily/generally
  often/frequently/commonly
  approximately/roughly/around
  almost/nearly/practically
  perhaps/maybe/possibly
  likely/probably/presumably
  immediately/instantly/right_away
  previous/prior/earlier/preceding previously/earlier/formerly
  subsequent/later/ensuing subsequently/afterwards/later
  sufficient/adequate/enough
  clear/plain/evident clearly/plainly/evidently
  explicitly/expressly
  unable/not_able
  regarding/concerning/about
  within/inside
  although/though/even_though
  because/since/as
  whether/if
  while/whilst
  also/additionally/likewise
  only/solely/merely
  everyone/everybody
  someone/somebody anyone/anybody
  conversation/discussion/dialogue/exchange
  requirements/prerequisites/needs
  approach/method/technique approaches/methods/techniques
  solution/remedy/resolution
  purpose/aim/goal/objective
  goal/aim/objective goals/aims/objectives
  reason/cause/rationale reasons/grounds/causes
  results/outcomes/findings
  findings/discoveries/conclusions
  instructions/directions/guidelines
  options/choices/alternatives option/choice/alternative
  questions/queries/inquiries question/query/inquiry
  section/part/portion/segment sections/parts/portions/segments
  location/place/position locations/places/sites
  situation/circumstance/scenario
  suggestion/recommendation/proposal suggestions/recommendations/proposals
  modification/alteration/change modifications/alterations/adjustments
  functionality/capability functionalities/capabilities
  analysis/examination/evaluation
  verification/confirmation/validation
  calculation/computation calculations/computations
  reservation/booking reservations/bookings
  trip/journey trips/journeys
  passenger/traveller/traveler passengers/travellers/travelers
  customer/client customers/clients
  price/cost prices/costs
  fees/charges fee/charge
  refund/reimbursement/repayment
  compensation/recompense/reimbursement
  inconvenience/trouble/disruption/bother
  amount/sum/quantity
  beginning/start/outset
  movie/film movies/films
  photo/photograph photos/photographs
  shop/store
  children/kids/youngsters
  people/individuals/persons
  mistake/error/slip mistakes/errors/slips
  problem/issue/difficulty problems/issues/difficulties
  response/reply/answer responses/replies/answers
  details/particulars/specifics
  steps/stages/actions
  ability/capability/capacity
  improvement/enhancement improvements/enhancements
  accuracy/precision/correctness
  usage/use/utilization
  criteria/conditions/standards
  constraints/restrictions/limitations
  evidence/proof
  specified/stated/indicated specifies/states/indicates
  indicates/shows/signals indicating/showing/signalling
  displayed/shown/presented displaying/showing/presenting
  contains/includes/holds containing/including/holding
  allows/permits/enables allowing/permitting/enabling
  ensures/guarantees/assures ensuring/guaranteeing
  using/employing/utilizing used/employed/utilized
  found/located/discovered
  located/situated/positioned
  obtained/acquired/got obtaining/acquiring/getting
  gathered/collected/assembled gathering/collecting/assembling
  completed/finished/concluded
  confirmed/verified/corroborated confirms/verifies/corroborates
  resolved/fixed/settled resolving/fixing/settling
  modified/altered/changed modifying/altering/changing
  revised/amended/reworked
  selected/chosen/picked chosen/selected/picked
  encountered/met/hit
  occurred/happened/arose occurs/happens/arises
  reviewed/examined/inspected reviewing/examining/inspecting
  checked/examined/inspected checking/examining/inspecting
  extracted/pulled/retrieved extracting/pulling/retrieving
  calculated/computed/worked_out calculating/computing
  recommended/advised/suggested
  suggests/implies/indicates
  expected/anticipated
  desired/wanted/preferred
  associated/linked/connected
  related/connected/linked
  trying/attempting/seeking tried/attempted
  causing/producing/triggering caused/produced/triggered
  started/began/commenced starting/beginning/commencing starts/begins/commences
  received/got/obtained
  purchased/bought
  removed/deleted/eliminated removing/deleting/eliminating
  adjusted/tweaked/tuned adjusting/tweaking/tuning
  designed/built/devised
  happy/glad/pleased/delighted
  great/excellent/wonderful/terrific
  unfortunately/regrettably/sadly
  please/kindly
  sure/certain
  ready/prepared/set
  new/fresh
  remaining/leftover/outstanding
  similar/comparable/alike
  common/frequent/widespread
  intuitive/instinctive/natural
  eligible/qualified/entitled
  accessible/reachable/obtainable

# Words that can be swapped where they stand as plain verbs: after "to", "please", a modal or a subject.
verbs: |
  provide/supply/furnish/give
  proceed/continue/go_ahead/carry_on
  ensure/guarantee/make_certain
  verify/confirm/validate/double-check
  identify/pinpoint/determine
  find/locate/discover
  check/examine/inspect
  confirm/verify/affirm
  create/make/produce/build
  use/employ/utilize
  fix/repair/correct/remedy
  add/insert/append/include
  change/alter/modify/amend
  start/begin/commence
  begin/start/commence
  help/assist/aid
  assist/help/aid
  locate/find/track_down
  conclude/finish/wrap_up
  update/revise/refresh
  allow/permit/enable
  navigate/go/browse
  extract/pull/retrieve
  understand/see/realize/appreciate
  perform/conduct/carry_out
  display/show/present
  show/display/present
  specify/state/indicate
  handle/manage/deal_with
  complete/finish/finalize
  modify/alter/change/amend
  explain/clarify/describe
  analyze/examine/study
  calculate/compute/work_out
  execute/run/launch
  run/execute/launch
  gather/collect/assemble
  determine/establish/ascertain
  select/choose/pick
  choose/select/pick
  resolve/fix/settle/solve
  review/examine/go_over
  consider/contemplate/weigh
  remove/delete/eliminate
  recommend/suggest/advise
  suggest/propose/recommend
  contact/reach/get_in_touch_with
  believe/think/reckon
  want/wish/desire
  improve/enhance/refine
  retrieve/fetch/obtain
  obtain/get/acquire
  get/obtain/acquire
  keep/retain/preserve
  try/attempt
  buy/purchase purchase/buy
  book/reserve
  adjust/tweak/tune
  avoid/prevent/avert
  generate/produce/create
  replace/substitute/swap
  summarize/recap/sum_up
  explore/investigate/examine
  validate/verify/confirm
  agree/concur
  assume/suppose/presume
  receive/get/obtain
  stop/halt/cease
  send/transmit/forward
  appreciate/value/welcome
  encounter/meet/run_into
  note/notice/observe
  save/store
  search/look/hunt
  visit/go_to/open
  download/fetch/grab
  follow/go_through/work_through

# Ways to put the same thing.
phrases: |
  based_on/on_the_basis_of/going_by/in_light_of
  need_to/have_to/must needs_to/has_to/must
  let_me_know/tell_me/inform_me/advise_me
  make_sure/be_sure/make_certain/ensure
  would_like_to/want_to/wish_to
  could_you/can_you/would_you/will_you
  can_you/could_you/would_you
  be_able_to/be_in_a_position_to/manage_to
  it_seems_that/it_appears_that/apparently/it_looks_as_if
  it_seems/it_appears/it_looks_like
  in_order_to/so_as_to/to
  such_as/like/for_example
  for_example/for_instance/as_an_example
  due_to/because_of/owing_to/on_account_of
  according_to/as_per/going_by
  as_well_as/along_with/together_with/plus
  in_addition/additionally/on_top_of_that/what_is_more
  related_to/connected_with/relating_to/pertaining_to
  step_by_step/one_step_at_a_time/in_stages
  feel_free_to/do_not_hesitate_to/you_are_welcome_to
  thank_you/thanks/many_thanks
  i_agree_with/i_concur_with/i_am_in_agreement_with
  here_are/below_are/these_are here_is/below_is/this_is here's/below_is/this_is
  once_you/after_you/as_soon_as_you/when_you
  once_we/after_we/as_soon_as_we/when_we once_i/after_i/as_soon_as_i/when_i
  if_you_have/should_you_have/in_case_you_have
  if_you_need/should_you_need/in_case_you_need
  if_there_are/should_there_be/in_case_there_are
  if_you_would/should_you/in_case_you_would
  please_note_that/be_aware_that/bear_in_mind_that/keep_in_mind_that
  at_the_top_of/at_the_head_of/at_the_start_of
  at_the_beginning_of/at_the_start_of/at_the_outset_of
  to_fix_this/to_put_this_right/in_order_to_fix_this/to_sort_this_out
  proceed_with/go_ahead_with/move_forward_with/carry_on_with
  search_for/look_for/hunt_for/seek_out
  look_for/search_for/seek_out
  look_up/pull_up/check_on
  check_if/see_if/check_whether/find_out_if
  navigate_to/go_to/head_to/make_your_way_to
  click_on/click/press
  is_missing/lacks/does_not_have/is_without
  there_is/there_exists there_are/there_exist
  we_can/we_are_able_to/it_is_possible_for_us_to
  i_can/i_am_able_to/i_am_in_a_position_to
  you_can/you_are_able_to/it_is_possible_to
  i_will/i_am_going_to/i_shall we_will/we_are_going_to/we_shall
  this_will/doing_so_will/that_will/this_is_going_to
  should_be/ought_to_be
  let's/let_us/we_should
  let_me/allow_me_to/permit_me_to
  the_following/the_below/the_next
  all_the/all_of_the
  any_other/any_further/any_more
  the_number_of/the_count_of/the_quantity_of
  a_lot_of/lots_of/plenty_of/a_great_deal_of
  so_that/in_order_that/such_that
  instead_of/rather_than/in_place_of
  as_follows/like_so/like_this
  in_this_case/in_this_instance/in_this_situation
  at_least/no_less_than/a_minimum_of
  more_than/over/in_excess_of
  as_expected/as_anticipated/as_it_should
  when_trying_to/on_trying_to/in_an_attempt_to/while_attempting_to
  responsible_for/in_charge_of/tasked_with
  i_apologize/i_am_sorry/my_apologies
  i'm_sorry/i_apologize/my_apologies
  assist_you_with/help_you_with/give_you_a_hand_with
  i_recommend/i_would_suggest/my_advice_is
  by_running/through_running/by_means_of_running
  is_used/gets_used/is_put_to_use
  ready_for/set_for/good_to_go_for
  at_this_time/at_the_moment/right_now/for_the_moment
  however,/that_said,/even_so,/all_the_same,
  next,/after_that,/then,/following_that,
  first,/to_begin_with,/first_of_all,/to_start,
  now,/at_this_point,/at_this_stage,

# Words that add nothing, for the start of a sentence and for the place after an auxiliary verb.
openings: |
  well
  so
  now
  anyway
  basically
  essentially
  okay
  right
  in_any_case
  as_it_happens
  you_see
  in_fact
  actually
  of_course
  naturally
  to_be_clear
  at_any_rate
adverbs: |
  actually
  really
  simply
  just
  indeed
  certainly
  definitely
  basically
  surely
  in_fact
  essentially
  of_course
  naturally
  truly
  effectively
  obviously
  clearly
  honestly
