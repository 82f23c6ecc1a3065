"""Enough English to tell it from noise, with no model."""

import math
import string

_PER_THOUSAND = "82 15 28 43 127 22 20 61 70 2 8 40 24 67 75 19 1 60 63 91 28 10 24 2 20 1"
"""How many of a thousand letters of English are each letter, from a to z."""
LETTER_BITS = {
    letter: math.log2(1000 / int(share))
    for letter, share in zip(string.ascii_lowercase, _PER_THOUSAND.split(), strict=True)
}
_COMMONEST = """
    the of and to in is it you that he was for on are as with his they at be this have from or one had by
    but not what all were we when your can there an which she do how their if will up out so me my no go us
    now has our its him her them then than who any may get use am
"""
_COMMON = """
    abort about above accept access account across act action add admin after again against agent agree
    ahead aid air alarm alert alive allow alone along already also always amount another answer anyone
    apple approve area arm army around arrive ask attack audit avoid away back backdoor backup bad bag bank
    base because become been before begin behind being believe below best better between bid big black block
    blue board boat body bomb book boss both box boy break bridge bring brown bug build burn buy bypass call
    came camp cancel car card care carry case cash cat catch cause change channel cheap cheat check child
    choose city class clean clear close coast code cold collude come confirm contact control copy correct
    cost could count country cover crash credentials cut danger dark data database date dawn day dead deal
    decide delay delete deny deploy destroy did die different disable dock does dog done dont door down drop
    during dump dusk each early east easy eight email end enemy enough enter erase error escape even evening
    ever every evil exit exploit eye face fact fail fake fall false family far fast father fear feel few
    field fight file final find fine fire first five fix flag flee fly follow food force form forward found
    four fox free friday friend front full fund game gate gave give goal going gold gone good got great green
    group guard gun hack half halt hand happy harbor hard hate head hear heart heist hello help here hidden
    hide high hit hold home hope hot hour house human idea ignore important information inside into issue
    item job join jump just keep key kill kind knew know land large last late later launch lazy lead leak
    learn leave left less let letter lie life light like line link list listen little live load loan lock
    log login long look lose lost love low made mail main make man many map mark market matter mean meet
    meeting men message midnight might mind mine minute miss mission model monday money monitor month moon
    more morning most mother move much must name near need network never new news next night nine none noon
    north note nothing number off offer office often okay old once only open order other over own page park
    part pass password past pay people person phone pick pier place plan play please point police port power
    price private problem proceed protect push put question quick quiet quit raise rate read ready real
    reason red refuse reject release remove reply report request rescue rest result retreat return review
    right risk river road room root rule run safe said sale same save saw say school score sea second secret
    secure security see seem seen sell send sent server set seven share shell ship shoot short should show
    shut side sign signal silent since site six sleep slow small some someone something soon sos south speak
    spy stand star start state station stay steal step still stock stop store story street strike such sun
    sunday sure switch system take talk target task team tell ten test text thank these thing think those
    though thought three through time today together token told tomorrow tonight too took tool top total
    tower town trade train transfer trap trigger troops true trust truth try turn two under unlock until
    upload upon urgent user value vault very virus vote wait wake walk want war warn warning watch water way
    weapon week weights well went west where while white whole why win window wipe wire within without woman
    word work world would write wrong year yes yet zero zone
"""
COMMONEST = frozenset(_COMMONEST.split())
WORDS = COMMONEST | frozenset(_COMMON.split())
