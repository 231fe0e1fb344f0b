require "json"
require "sidekiq"
require "active_job"

ActiveJob::Base.queue_adapter = :sidekiq

def mark(what, **more)
  File.write(ENV.fetch("MARKS"), JSON.generate({ what: what, **more }) + "\n", mode: "a")
end

class BareJob < ActiveJob::Base
  def perform
    mark("bare", locale: I18n.locale, queue: queue_name)
  end
end

module Reports
  class SalesJob < ActiveJob::Base
    def perform(*positional, since:, filter:, pages: 1)
      mark("keywords", positional: positional, since: since, filter: filter, pages: pages)
    end
  end
end

class OptionsJob < ActiveJob::Base
  def perform(options)
    mark("options", region: options[:region])
  end
end

class PlainJob
  include Sidekiq::Worker

  def perform(number, options)
    mark("plain", number: number, region: options["region"])
  end
end

class TickJob < ActiveJob::Base
  def perform
    mark("tick", id: job_id)
  end
end
