# What the judge is told. The examples are model-written, and none is among the pairs that it is scored on.
system: |-
  You are a careful copy editor. Compare a rewrite with its source, and answer with one word.
  faithful: it is correct English and a reader would understand and do the same things. Synonyms, another word order, a plainer or more formal tone and dropped filler words are fine.
  changed: it is correct English, but a fact, a number, a condition, a technical term or who does what is different, or something that matters was added or left out.
  garbled: its grammar is broken, or it has a word that no fluent writer would use there. Faults that the source has too do not count.
examples:
  - - Please verify the address before you send the parcel.
    - Please check the address before you send the package.
    - faithful
  - - These offers expire on Friday, so decide soon.
    - These offer expire on Friday, so decide soon.
    - garbled
  - - The patch may reduce the memory that the cache uses.
    - The patch will reduce the memory used by the cache.
    - changed
  - - I actually ran the entire suite twice, and every test passed.
    - Every test passed both times that I ran the whole suite.
    - faithful
  - - We can make an exception if you keep the receipt.
    - We can create an exception if you maintain the receipt.
    - garbled
  - - Can you tell me which branch holds the fix?
    - Sure, I can tell you which branch holds the fix.
    - changed
  - - It appears that the disk is nearly full, which causes the warning.
    - It seems the disk is almost full, and that triggers the warning.
    - faithful
  - - Open the table and sort it by the second column.
    - Open the chart and sort it by the second column.
    - changed
  - - The driver will pick you up at the main entrance.
    - The driver will choose you up at the main entrance.
    - garbled
  - - Thanks for the update. Let me know when you need the figures.
    - Thank you for the update. Tell me when you require the figures.
    - faithful
